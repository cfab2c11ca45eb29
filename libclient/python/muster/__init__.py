"""Locks, elections, registration, watches and load jobs, through the muster-agent on this host.

    with muster.connect() as client, client.lock("/billing") as held:
        client.put("/billing/last-run", "today", when=[held.condition])

`connect_async` gives the same for asyncio.
"""

from . import _native
from .client import AsyncClient, Client, connect, connect_async
from .errors import (
    Busy, Cancelled, Closed, ConditionFailed, Denied, Error, HistoryGone, InternalError, Invalid, LimitExceeded,
    LockLost, NotFound, OwnershipError, SessionEnded, Unavailable, UnknownOutcome, Unsupported,
)
from .jobs import AsyncWorker, Worker
from .keys import AsyncRegistration, Registration
from .locks import AsyncLock, Lock
from .mirror import AsyncMirror, Mirror
from .periods import AsyncAttempt, Attempt
from .records import (
    AgentInfo, Author, BadRow, Contender, Entry, Event, Job, Participant, Run, SessionInfo, State, Status, StepResult,
    Sum, Task, Tenure, TxnResult, Value,
)
from .streams import AsyncLeaders, AsyncStates, AsyncWatch, Leaders, States, Watch
from .transactions import Condition, Step, if_absent, if_exists, if_lock, if_revision, if_value

__version__ = _native.version()

__all__ = [
    "connect", "connect_async", "Client", "AsyncClient",
    "Attempt", "Lock", "Registration", "Mirror", "Watch", "Leaders", "States", "Worker",
    "AsyncAttempt", "AsyncLock", "AsyncRegistration", "AsyncMirror", "AsyncWatch", "AsyncLeaders", "AsyncStates",
    "AsyncWorker",
    "Condition", "Step", "if_absent", "if_exists", "if_lock", "if_revision", "if_value",
    "AgentInfo", "Author", "BadRow", "Contender", "Entry", "Event", "Job", "Participant", "Run", "SessionInfo",
    "State", "Status", "StepResult", "Sum", "Task", "Tenure", "TxnResult", "Value",
    "Busy", "Cancelled", "Closed", "ConditionFailed", "Denied", "Error", "HistoryGone", "InternalError", "Invalid",
    "LimitExceeded", "LockLost", "NotFound", "OwnershipError", "SessionEnded", "Unavailable", "UnknownOutcome",
    "Unsupported",
]
