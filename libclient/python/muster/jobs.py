"""Load jobs: a client's operations on them, and the workers that run their tasks."""

import math
from collections.abc import Iterable, Mapping, Sequence

from . import _native
from ._connection import FAILURES, Caller, Connection, Fields, Function, options
from ._modes import Asyncio, Blocking, Resource, operation, run
from ._waiting import Deadline, setting_ms, wait_ms
from .errors import Busy, Cancelled, Closed, Error, Invalid
from .records import BadRow, Job, Result, Task, Value
from .streams import Subscription


def _named(job: Job | int | str) -> tuple[str, int]:
    """A job as the library takes it: by its id, or as the latest with a label."""
    if isinstance(job, str):
        return job, 0
    return "", job.id if isinstance(job, Job) else job


class _Ending(Subscription):
    def __init__(self, connection: Connection, job: Job | int | str) -> None:
        super().__init__(connection)
        self.job: Job | None = None
        self.start(_native.job_subscribe, (*_named(job), (self.ticket,)), options())

    def take(self, job: Job) -> None:
        self.job = job


class Jobs(Caller):
    @operation
    async def submit_job(
        self,
        label: str,
        type: str,
        spec: Value = b"",
        *,
        prefix: str = "/",
        replace: bool = False,
        allow_all: bool = False,
        max_filter_ratio: float = 0,
        job_timeout: float | None = None,
        max_attempts: int = 3,
        needs_commit: bool = False,
        timeout: float | None = None,
    ) -> Job:
        """Submits a job to the workers of `type`. If the label already has the same request, it gives that job, and
        if it has another, it raises ConditionFailed.

        `replace` also deletes the prefix's other persistent keys. For the root, or with no row staged, that needs
        `allow_all`. With `needs_commit` the job has a commit task, whichever workers run its other tasks.
        """
        if max_attempts < 1:
            raise Invalid("max_attempts must be at least 1")
        limits = (float(max_filter_ratio), setting_ms(job_timeout), max_attempts)
        config = (spec, prefix, bool(replace), bool(allow_all), *limits, bool(needs_commit))
        return await self._about_job(_native.job_submit, (label, type, config), timeout)

    @operation
    async def job(self, job: Job | int | str, *, timeout: float | None = None) -> Job:
        """Gives a job as it is now. Name it by its id, or as the latest with a label."""
        return await self._about_job(_native.job_show, _named(job), timeout)

    @operation
    async def cancel_job(self, job: Job | int | str, *, timeout: float | None = None) -> Job:
        """Cancels a job. Once it is committing, this raises ConditionFailed."""
        return await self._about_job(_native.job_cancel, _named(job), timeout)

    @operation
    async def wait_for_job(self, job: Job | int | str, timeout: float | None = None) -> Job:
        """Waits through outages until a job is FINISHED or CANCELLED. It raises TimeoutError if the timeout passes."""
        ending = _Ending(self._connected(), job)
        try:
            await ending.wait_until(lambda: ending.job, Deadline(timeout))
        finally:
            ending.close()
        if ending.job is None:
            raise TimeoutError(f"the job has not ended after {timeout} s")
        return ending.job

    @operation
    async def jobs(self, *, timeout: float | None = None) -> Sequence[Job]:
        """Gives the jobs, oldest first, without their bad rows and workers."""
        return (await self._request(_native.jobs, (), options(timeout))).many

    async def _about_job(self, function: Function, arguments: Fields, timeout: float | None) -> Job:
        return (await self._request(function, arguments, options(timeout))).one  # type: ignore[no-any-return]


class BaseWorker(Resource):
    def __init__(
        self, client: Caller, type: str, *, job: Job | int | None = None, commit: bool = False, abort: bool = False
    ) -> None:
        """Makes a worker, which runs the tasks of jobs of `type`, or of one `job`, one at a time.

        A loop over it claims each task in turn, and ends when its one job can have no more. An exception that leaves
        its `with` block fails the running task. Leaving in any other way gives the task back.

        With `commit` or `abort` it also takes those tasks, and every job that it claims a task of then has them.
        """
        self._connection = client._connected()
        config = (job.id if isinstance(job, Job) else job or 0, bool(commit), bool(abort))
        self._handle = _native.task_open(self._connection.handle, type, config)

    @property
    def running(self) -> bool:
        """Whether it has a task that has not been finished, failed, released or revoked."""
        try:
            return _native.task_running(self._handle)
        except Closed:
            return False

    @operation
    async def claim(self, wait: float | None = None) -> Task | None:
        """Waits up to `wait` seconds for a task, by default without limit. It gives None if none came or can come."""
        return await self._claim(wait)

    @operation
    async def plan(self, tasks: Iterable[Value]) -> None:
        """Adds loading tasks to the plan, of up to 64 KiB each. Only the task that plans may."""
        if isinstance(tasks, (str, bytes)):
            raise TypeError("expected several tasks, not one")
        await self._request(_native.task_plan, tuple(tasks))

    @operation
    async def stage(self, rows: Mapping[str, Value | None] | Iterable[tuple[str, Value | None]]) -> None:
        """Stages writes under the job's prefix. A value of None deletes the key."""
        pairs = rows.items() if isinstance(rows, Mapping) else rows
        await self._request(_native.task_stage, tuple((key, value) for key, value in pairs))

    @operation
    async def finish(self, *, good: int = 0, bad_rows: Sequence[BadRow] = ()) -> None:
        """Completes the task, once all that it staged is stored. The counts decide the job's quality."""
        await self._request(_native.task_finish, (good, len(bad_rows), tuple(bad_rows)))

    @operation
    async def fail(self, error: str, *, fatal: bool = False) -> None:
        """Drops what the task staged, and has it tried again. With `fatal` or no attempt left, it cancels the job.

        The commit task never runs out of attempts: give `fatal` only if you are sure that none of them has committed.
        """
        await self._request(_native.task_fail, error.replace("\0", ""), bool(fatal))

    def release(self) -> None:
        """Ends the wait for a task, or gives the task back without using up an attempt."""
        try:
            _native.task_release(self._handle)
        except Closed:
            pass  # It has no task.

    async def _close(self, error: BaseException | None) -> None:
        try:
            if isinstance(error, Exception) and self.running:
                await self._request(_native.task_fail, repr(error), False)
        except Error:
            pass  # The task has gone meanwhile, and the first error says more.
        finally:
            _native.close(self._handle)

    async def _claim(self, wait: float | None) -> Task | None:
        try:
            result = await self._request(_native.task_claim, wait_ms(math.inf if wait is None else wait))
        except (Busy, Cancelled):
            return None
        return result.one  # type: ignore[no-any-return]

    async def _request(self, function: Function, *arguments: object) -> Result:
        try:
            return await self._connection.request(function, (self._handle, *arguments), options())
        except FAILURES:
            raise
        except BaseException:
            # The wait was interrupted or cancelled, so nobody will hear how the request went.
            self.release()
            raise


class Worker(BaseWorker, Blocking):
    """What `Client.worker` gives."""

    def __iter__(self) -> "Worker":
        return self

    def __next__(self) -> Task:
        if (task := run(self._claim(None))) is None:
            raise StopIteration
        return task


class AsyncWorker(BaseWorker, Asyncio):
    """What `AsyncClient.worker` gives."""

    def __aiter__(self) -> "AsyncWorker":
        return self

    async def __anext__(self) -> Task:
        if (task := await self._claim(None)) is None:
            raise StopAsyncIteration
        return task
