"""Load jobs."""

import pytest
from support import PATIENCE

import muster


def test_a_job_is_planned_and_loaded_and_appears_at_once(client):
    client.put("/squares/stale", "")
    job = client.submit_job("first", "squares", "3", prefix="/squares", max_filter_ratio=0.5)
    assert (job.state, job.ended, job.job_timeout, job.submitter.name) == ("PENDING", None, 4 * 3600, "tester")
    with client.worker("squares", job=job) as worker:
        for task in worker:
            assert worker.running and (task.job, task.label, task.attempt) == (job.id, "first", 1)
            if task.number == 0:
                worker.plan(str(number) for number in range(1, int(task.text) + 1))
                worker.finish()
            else:
                assert client.children("/squares") == ["stale"]
                worker.stage({task.text: str(int(task.text) ** 2), "stale": None})
                worker.finish(good=2, bad_rows=[muster.BadRow("input", task.number, "odd")])
    ended = client.wait_for_job("first", PATIENCE)
    assert (ended.state, ended.good, ended.bad, ended.added, ended.deleted) == ("FINISHED", 6, 3, 3, 1)
    assert ended.bad_rows[0] == ("input", 1, "odd") and len(ended) == len(ended._fields)
    assert [(entry.text, entry.author.job) for entry in client.list("/squares")] == [(n, "first") for n in "149"]
    assert [each.id for each in client.jobs()] == [job.id] and client.job(job.id).label == "first"


def test_an_exception_fails_the_task_and_leaving_quietly_gives_it_back(client):
    job = client.submit_job("doomed", "t", max_attempts=1)
    with client.worker("t") as worker:
        assert worker.claim(PATIENCE).number == 0
    with pytest.raises(ZeroDivisionError), client.worker("t") as worker:
        assert worker.claim(PATIENCE).number == 0
        raise ZeroDivisionError("in the planner")
    ended = client.wait_for_job(job, PATIENCE)
    assert (ended.state, ended.cause) == ("CANCELLED", "planning") and "in the planner" in ended.error


@pytest.mark.parametrize("good, last_task, state", [(True, "commit", "FINISHED"), (False, "abort", "CANCELLED")])
def test_a_worker_that_asks_gets_the_commit_or_the_abort_task(client, good, last_task, state):
    job, tasks = client.submit_job("job", "t", "spec"), []
    with client.worker("t", job=job, commit=True, abort=True) as worker:
        for task in worker:
            tasks.append(task)
            if task.kind == "plan":
                worker.plan(["one"])
            if task.kind == "load" and not good:
                worker.fail("bad", fatal=True)
            else:
                worker.finish()
    assert [(task.kind, task.text) for task in tasks] == [("plan", "spec"), ("load", "one"), (last_task, "spec")]
    assert tasks[-1].winners == ((1,) if good else ())
    ended = client.wait_for_job(job, PATIENCE)
    assert ended.state == state and ended.has_commit_task and ended.has_abort_task


def test_a_cancelled_job_revokes_its_task(client):
    client.submit_job("job", "t")
    with client.worker("t") as worker:
        assert worker.claim(PATIENCE)
        with pytest.raises(TimeoutError):
            client.wait_for_job("job", timeout=0.01)
        assert client.cancel_job("job").state == "CANCELLED"
        with pytest.raises(muster.Cancelled):
            worker.finish()
        assert not worker.running and worker.claim(wait=0) is None
    with pytest.raises(muster.NotFound):
        client.wait_for_job("none")
