"""Builds a function's code for Lambda's platform, with uv and without Docker."""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aws_cdk import Annotations, Stack, Stage
from aws_cdk import aws_lambda as lambda_
from constructs import Construct
from uv import find_uv_bin

from duebell_cdk.user_code import UserCode

PINS = Path(__file__).with_name("requirements.txt")
PACKAGES = ("duebell", "duebell_functions")
MAX_BYTES = 250 * 1024 * 1024


class BundlingError(Exception):
    """A function's code could not be put together."""


@dataclass(frozen=True)
class Target:
    """What the code must run on, as uv names it."""

    python: str
    platform: str

    @classmethod
    def of(cls, runtime: lambda_.Runtime, architecture: lambda_.Architecture) -> Self:
        match = re.fullmatch(r"python3\.(\d+)", runtime.name)
        if not match or int(match[1]) < 11:
            raise ValueError(f"runtime: {runtime.name} is not Python 3.11 or later")
        machine = "aarch64" if architecture.name == "arm64" else "x86_64"
        # Lambda has glibc 2.26 under Python 3.11, and 2.34 from 3.12 on.
        glibc = "2_17" if match[1] == "11" else "2_34"
        return cls(f"3.{match[1]}", f"{machine}-manylinux_{glibc}")


def bundle(
    scope: Construct,
    runtime: lambda_.Runtime,
    architecture: lambda_.Architecture,
    user_code: UserCode | None = None,
) -> lambda_.Code:
    """CDK hashes the finished directory, so a change to any input makes a new asset."""
    target = Target.of(runtime, architecture)
    if not Stack.of(scope).bundling_required:
        # `cdk ls`, `cdk destroy` and template tests never upload this.
        return lambda_.Code.from_asset(str(_installed("duebell_functions")))

    stage = Stage.of(scope)
    assert stage is not None, "every stack is in an app"
    name = hashlib.sha256(scope.node.path.encode()).hexdigest()[:16]
    directory = Path(stage.asset_outdir, "duebell-bundles", name).resolve()
    shutil.rmtree(directory, ignore_errors=True)
    assemble(directory, target, user_code)
    if not compile_bytecode(directory, target):
        Annotations.of(scope).add_warning_v2(
            "duebell:noBytecode",
            f"Python {target.python} was not found, so the bundle has no bytecode and starts more "
            f"slowly. Install it, for example with: uv python install {target.python}",
        )
    _check_size(directory)
    return lambda_.Code.from_asset(str(directory))


def assemble(directory: Path, target: Target, user_code: UserCode | None = None) -> None:
    _install(directory, target, user_code.requirements if user_code else None)
    for package in PACKAGES:
        shutil.copytree(
            _installed(package), directory / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    if user_code:
        _add_user_code(directory, user_code)
    for path in (directory, *directory.rglob("*")):
        # Lambda reads the files as another user, whatever the umask was here.
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def compile_bytecode(directory: Path, target: Target) -> bool:
    """Precompile the code, or Lambda's read-only disk has it compiled at every cold start."""
    interpreter = _find_interpreter(target.python)
    if interpreter is None:
        return False
    # Zipping resets file times, which would void the usual kind of bytecode. A fixed path and
    # hash seed keep the asset's hash steady. Packages may hold files that are not meant to
    # compile, so the exit status says nothing.
    options = ["-qq", "--invalidation-mode", "unchecked-hash", "-d", "/var/task"]
    subprocess.run(
        [interpreter, "-P", "-m", "compileall", *options, directory],
        env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONPYCACHEPREFIX": "", "PYTHONOPTIMIZE": ""},
        capture_output=True,
        check=False,
    )
    return True


def _install(directory: Path, target: Target, requirements: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Duebell is on no index, so a package of that name there would be a stranger's.
        excludes = Path(scratch, "excludes.txt")
        excludes.write_text("duebell\n")
        result = _uv(
            *("pip", "install", "--quiet", "--target", directory, "--link-mode", "copy"),
            *("--python", sys.executable, "--python-version", target.python),
            *("--python-platform", target.platform, "--only-binary", ":all:"),
            *("--excludes", excludes, "-r", PINS),
            *(("-r", requirements) if requirements else ()),
            # Relative paths and index settings are read from beside the requirements.
            cwd=requirements.parent if requirements else None,
        )
    if result.returncode:
        message = (
            f"Could not install {requirements or PINS} for Python {target.python} on "
            f"{target.platform}:\n{result.stderr.strip()}"
        )
        if requirements:
            message += (
                "\nEach requirement needs a wheel for that platform, and must allow the versions "
                f"that Duebell pins. To lock yours against them, use: --constraint {PINS}"
            )
        raise BundlingError(message)
    # Scripts name this machine's interpreter, and the lock is uv's own.
    shutil.rmtree(directory / "bin", ignore_errors=True)
    (directory / ".lock").unlink(missing_ok=True)


def _add_user_code(directory: Path, user_code: UserCode) -> None:
    with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
        user_code.copy_to(Path(scratch))
        taken = {path.name.removesuffix(".py") for path in directory.iterdir()}
        for path in sorted(Path(scratch).iterdir()):
            if path.name.removesuffix(".py") in taken:
                raise BundlingError(
                    f"code: {user_code.directory / path.name} has the name of an installed "
                    "package; rename it, or list it in exclude"
                )
            path.rename(directory / path.name)


def _check_size(directory: Path) -> None:
    sizes = {
        entry.name: sum(
            path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file()
        )
        for entry in directory.iterdir()
    }
    if sum(sizes.values()) > MAX_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
        raise BundlingError(
            f"The bundle has {sum(sizes.values()) >> 20} MB and Lambda takes {MAX_BYTES >> 20}. "
            f"Largest: {', '.join(f'{name} ({sizes[name] >> 20} MB)' for name in largest)}. "
            "Trim the requirements, or list files in exclude"
        )


def _installed(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise BundlingError(f"The package {package} is missing; install Duebell again")
    return Path(spec.origin).parent


def _find_interpreter(version: str) -> str | None:
    if sys.implementation.cache_tag == f"cpython-{version.replace('.', '')}":
        return sys.executable
    result = _uv("python", "find", "--no-project", "--no-python-downloads", f"cpython@{version}")
    return None if result.returncode else result.stdout.strip()


def _uv(*arguments: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [find_uv_bin(), *arguments], cwd=cwd, capture_output=True, encoding="utf-8", check=False
    )
