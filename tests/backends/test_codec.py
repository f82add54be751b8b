import subprocess
import sys

import pytest

from tests.support import submit

# msgspec prepares a type once in a process, and calls Python code as it does. At the Nth such call
# another thread decodes too. Each N gets a fork that has decoded nothing yet.
FIRST_DECODES = """
import itertools, os, sys
from concurrent.futures import ThreadPoolExecutor
from duebell.backends.codec import decode_row
from duebell.backends.store import Row
from duebell.model.job import Job
from duebell.model.record import FORMAT, Places

row, calls = Row("job#a", 1, FORMAT, sys.argv[1], Places()), itertools.count()

def cut_in(frame, event, _):
    if event == "call" and next(calls) == moment:
        print(ThreadPoolExecutor().submit(decode_row, row, Job).result().id, flush=True)

for moment in range(0, 1000, 50):
    if not os.fork():
        sys.setprofile(cut_in)
        decode_row(row, Job)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.slow
def test_two_threads_may_decode_the_first_job_of_a_process_at_once(local):
    submit(local, id="a")
    body = local.ctx.store.get_many(["job#a"])["job#a"].body
    printed = subprocess.check_output([sys.executable, "-c", FIRST_DECODES, body], text=True)
    assert set(printed.split()) == {"a", "0"}
