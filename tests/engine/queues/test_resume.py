from unittest.mock import patch

import pytest

from duebell.backends.store import Index
from duebell.model.job import wait_list_of_queue
from tests.support import submit, submit_many
from tests.support.lag import frozen_index

WAIT_LIST = Index.WAIT_LIST, wait_list_of_queue("other")


@pytest.mark.parametrize(("lag", "late"), [(5, 1), (15, 5), (200, 70)])
def test_a_job_that_the_index_shows_only_after_the_resume_still_runs(local, script, lag, late):
    local.client.queues.pause("other")
    with frozen_index(local, *WAIT_LIST):
        job = submit(local, queue="other")
        local.advance()
        local.client.queues.resume("other")
        local.advance(seconds=lag)
    assert script.ids == []
    local.advance(seconds=late)
    assert script.ids == [job.id]


def test_released_jobs_that_the_index_still_lists_do_not_hide_the_rest(local, script):
    local.client.queues.pause("other")
    submit_many(local, 600, queue="other")
    local.advance()
    with frozen_index(local, *WAIT_LIST):
        local.client.queues.resume("other")
        local.advance()
    assert len(script.ids) == 600


def test_an_empty_wait_list_is_read_a_few_times_and_then_left_alone(local):
    local.client.queues.pause("other")
    local.client.queues.resume("other")
    with patch.object(local.ctx.store, "page", wraps=local.ctx.store.page) as page:
        local.advance(days=1)
    assert sum(call.args[0] is Index.WAIT_LIST for call in page.call_args_list) <= 21
