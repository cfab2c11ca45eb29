"""The exceptions: one for each status of libmuster, and LockLost."""


class Error(Exception):
    """Any failure that Muster reports. Except after UnknownOutcome, the request changed nothing."""


class NotFound(Error):
    """There is no such job or session."""


class ConditionFailed(Error):
    """A condition of a write does not hold."""


class Busy(Error):
    """The lock, key or task was not free in the time allowed."""


class Cancelled(Error):
    """The wait was ended from elsewhere, or the task was revoked."""


class Invalid(Error, ValueError):
    """A bad key, argument or combination."""


class LimitExceeded(Error):
    """Past a limit, which the message names."""


class HistoryGone(Error):
    """The revision is no longer kept, or the listing has expired."""


class OwnershipError(Error):
    """The key is of the other kind, or belongs to another session."""


class Denied(Error):
    """No access rule allows it, or the socket may not be opened."""


class Unavailable(Error):
    """The agent or the database is out of reach."""


class UnknownOutcome(Error):
    """The write may or may not take effect."""


class SessionEnded(Error):
    """The session or its lease ended. The client carries on, so try again."""


class LockLost(SessionEnded):
    """The lock is no longer held, and another may have it."""


class Unsupported(Error):
    """The agent is too old for this."""


class Closed(Error):
    """The object is closed, or belongs to the parent process."""


class InternalError(Error):
    """Out of memory, threads or descriptors, or a fault in Muster."""


# The extension looks a class up by what muster_status_name gives.
BY_STATUS: dict[str, type[Error]] = {
    "not_found": NotFound,
    "condition": ConditionFailed,
    "busy": Busy,
    "cancelled": Cancelled,
    "invalid": Invalid,
    "limit": LimitExceeded,
    "history_gone": HistoryGone,
    "ownership": OwnershipError,
    "denied": Denied,
    "unavailable": Unavailable,
    "unknown_outcome": UnknownOutcome,
    "session_ended": SessionEnded,
    "unsupported": Unsupported,
    "closed": Closed,
    "internal": InternalError,
}
