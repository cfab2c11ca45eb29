"""What Muster answers with. Durations are in seconds, and times in seconds since 1970 on the database's clock.

Later releases may add fields, so read them by name. native/records.cpp fills them in the order given here.
"""

from typing import Any, Literal, NamedTuple

Value = bytes | str
"""What may be stored. Text is stored as UTF-8, and every value is read as bytes."""

State = Literal["connecting", "connected", "suspended", "reconnected", "disconnected"]


class Author(NamedTuple):
    """The client that wrote something."""

    name: str
    host: str
    uid: int
    pid: int
    job: str  # The label of the job that made the write, if one did. The rest then names its submitter.
    user: str  # The name that the uid has on that host, if it is known.


class Entry(NamedTuple):
    """A key and its value. `created`, `created_time` and `version` are 0 in an add, update or delete event."""

    key: str
    value: bytes
    revision: int  # Of its last write.
    session: int  # The owner of an ephemeral key, or 0.
    time: float
    author: Author
    created: int  # The revision that added the key.
    created_time: float
    version: int  # 1 when the key is added, and one more after each update.
    ttl: float | None
    expires_in: float | None  # In a get or a listing: how much of the TTL is left.

    @property
    def text(self) -> str:
        return self.value.decode()


class Contender(NamedTuple):
    """One place in a lock's queue. An election's leader is one too."""

    key: str
    value: bytes
    token: int
    session: int
    author: Author
    held: bool
    shared: bool
    limit: int
    since: float  # When it was granted, or if it waits, when it joined.
    # Only `locks` fills these five. The last three are as in SessionInfo.
    election: bool
    grant_unseen: bool  # The agent started after the grant, so `since` is when it joined.
    evicted: bool
    silent: float
    ends_in: float | None

    @property
    def text(self) -> str:
        return self.value.decode()


class Tenure(NamedTuple):
    """A contender's time in a lock's queue, which ended at its event's time."""

    token: int
    joined: float
    held: bool
    granted: float | None  # None if it never held the lock, or the time is not known.


class Run(NamedTuple):
    """One run of work that is done once a period. Its times are on its host's clock."""

    state: Literal["unknown", "running", "finished", "not_started", "abandoned"]
    host: str
    period_start: float
    period: float
    started: float
    duration: float  # This and the next are known once it has finished.
    exit_status: int


class Event(NamedTuple):
    """What a watch yields.

    `synced` ends a snapshot. `reset` means that events are missing: forget what you know, and a snapshot follows.
    `end` is the last event of a history.
    """

    type: Literal["add", "update", "delete", "snapshot", "synced", "reset", "end"]
    revision: int
    entry: Entry | None  # For add, update, delete and snapshot. A delete has the last value.
    cause: str  # Why a key went that no client deleted, such as "exited" or "ttl".
    by: Author | None  # Who asked for the eviction that deleted it.
    horizon: int  # At the end of a history whose older events are no longer kept: the oldest revision looked at.
    value_omitted: bool  # In a history: the value is empty because a large delete did not keep it.
    tenure: Tenure | None  # In a history of locks.

    @property
    def key(self) -> str:
        """The entry's key, or "" if there is no entry."""
        return self.entry.key if self.entry else ""

    @property
    def value(self) -> bytes:
        """The entry's value, or b"" if there is no entry."""
        return self.entry.value if self.entry else b""


class Sum(NamedTuple):
    """What an add made."""

    number: int
    expires_in: float | None  # The time that the key has left, if it has a TTL.
    revision: int


class StepResult(NamedTuple):
    entry: Entry | None  # What a get found.
    revision: int  # Of a put or an add.
    deleted: int
    number: int  # The sum that an add made.
    expires_in: float | None  # The time that its key has left.


class TxnResult(NamedTuple):
    """It is true if the conditions held. `steps` are those of the branch that ran."""

    succeeded: bool
    revision: int
    steps: tuple[StepResult, ...]

    def __bool__(self) -> bool:
        return self.succeeded


class Status(NamedTuple):
    ready: bool  # Whether the agent can serve writes.
    problem: str  # Why not.
    version: str
    database: str
    namespace: str
    host: str
    registry: int
    agent: int
    revision: int
    keys: int
    bytes: int
    clients: int
    heartbeat_age: float
    time: float
    accepted_risks: tuple[str, ...]
    grants_resume_in: float  # How much longer no lock is granted, after a failover that may have lost commits.
    log_bytes: int
    max_log_bytes: int


class SessionInfo(NamedTuple):
    session: int
    client: Author
    agent: int
    session_timeout: float
    time: float
    keys: int
    locks: int
    evicted: bool
    silent: float  # How long its client or agent has been silent, once that is longer than usual.
    ends_in: float | None  # If it is silent or evicted: about how long it has left.


class AgentInfo(NamedTuple):
    agent: int
    host: str
    pid: int
    version: str
    started: float
    heartbeat_age: float
    revision: int
    sessions: int
    alive: bool


class Participant(NamedTuple):
    """A job's submitter, or one of its workers."""

    name: str
    host: str
    pid: int


class BadRow(NamedTuple):
    file: str
    line: int
    reason: str


class Job(NamedTuple):
    id: int
    label: str
    type: str
    state: Literal["PENDING", "LOADING", "COMMITTED", "FINISHED", "CANCELLED"]
    cause: str  # Of a cancelled job: "user", "timeout", "planning", "loading" or "quality".
    error: str
    prefix: str
    replace: bool
    max_filter_ratio: float
    job_timeout: float
    max_attempts: int
    submitter: Participant
    tasks: int
    tasks_done: int
    tasks_running: int
    attempts: int
    staged: int
    good: int
    bad: int
    written: int  # The keys that it added or changed.
    deleted: int
    bad_rows: tuple[BadRow, ...]  # The first 100.
    workers: tuple[Participant, ...]
    submitted: float
    committed: float | None
    ended: float | None
    commit_revision: int
    added: int
    changed: int
    unchanged: int  # Keys that had their staged values already, and were left alone.
    last_failure: str  # Of a task that is being tried again.
    has_commit_task: bool
    has_abort_task: bool
    committing: bool  # It has passed every check, and only its commit task can still cancel it.
    aborting: bool  # It is CANCELLED, and its abort task is not over.


class Task(NamedTuple):
    kind: Literal["plan", "load", "commit", "abort"]
    job: int
    number: int  # Loading tasks count from 1, in the plan's order.
    attempt: int  # From 1.
    label: str
    prefix: str
    value: bytes  # For a loading task, its text from the plan. For any other, the job's spec.
    winners: tuple[int, ...]  # For the commit task: winners[n - 1] is the attempt that finished loading task n.

    @property
    def text(self) -> str:
        return self.value.decode()


class Result(NamedTuple):
    """The library's answer to any request. It stays inside the package."""

    one: Any
    many: tuple[Any, ...]
    revision: int
    deleted: int
    token: int
    cursor: int
    succeeded: bool
    number: int
    expires_in: float | None
