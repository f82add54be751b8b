"""Measures of work that do not depend on how fast or how busy the machine is."""

import cProfile
import tracemalloc


def calls_made(work):
    """What `work` returns, and how many functions it calls."""
    profile = cProfile.Profile()
    result = profile.runcall(work)
    return result, sum(entry.callcount for entry in profile.getstats())


def memory_used(work):
    """What `work` returns, and the most megabytes that it held."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
