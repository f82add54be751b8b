"""`make soak` and `make bugs`, and the replay of one seed."""

import argparse
import sys
import time
from collections import Counter
from functools import partial
from itertools import count
from multiprocessing import Pool

from tests.simulation.bugs import BUGS, first_catch
from tests.simulation.run import JOBS_PER_SEED, simulate

_SEEDS_PER_REPORT = 50


def soak(jobs, jobs_per_seed, first_seed, processes):
    made, faults, began = 0, Counter(), time.monotonic()
    with Pool(processes) as pool:
        for start in count(first_seed, _SEEDS_PER_REPORT):
            seeds = range(start, start + _SEEDS_PER_REPORT)
            for summary in pool.imap_unordered(partial(simulate, jobs=jobs_per_seed), seeds):
                made += summary.jobs
                faults += summary.faults
            print(
                f"seeds {first_seed}-{seeds[-1]}: {made:,} jobs, {faults.total():,} faults, "
                f"no violation, {time.monotonic() - began:.0f} s",
                flush=True,
            )
            if made >= jobs:
                break
    for name, times in faults.most_common():
        print(f"{times:>10,}  {name}")


def show_bugs():
    catches = {name: first_catch(name) for name in BUGS}
    for name, catch in catches.items():
        print(f"{name:<40}" + (f"seed {catch[0]:<4} {catch[1]}" if catch else "NOT CAUGHT"))
    return all(catches.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--seed", type=int, help="run one seed")
    mode.add_argument("--jobs", type=int, help="run seeds until this many jobs have ended")
    mode.add_argument("--bugs", action="store_true", help="show each deliberate bug being caught")
    parser.add_argument("--jobs-per-seed", type=int, default=JOBS_PER_SEED)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    if options.bugs:
        sys.exit(not show_bugs())
    elif options.jobs:
        soak(options.jobs, options.jobs_per_seed, options.first_seed, options.processes)
    else:
        print(simulate(options.seed, options.jobs_per_seed))
