"""How much of each benchmark to run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    runs: int
    scale: float

    def count(self, full: int) -> int:
        return max(round(full * self.scale), 1)

    def repeat(self, measure: Callable[[], T]) -> list[T]:
        return [measure() for _ in range(self.runs)]
