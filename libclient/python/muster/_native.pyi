"""The functions of muster.h. native/arguments.h says how their parameters are given."""

import builtins
from collections.abc import Callable
from typing import Any

from .records import Result, State

class Handle: ...

_Struct = tuple[Any, ...]
_News = builtins.list[tuple[int, Any]]

def version() -> str: ...
def now_ms() -> int: ...
def open(config: _Struct, /) -> Handle: ...
def close(handle: Handle, /) -> _News: ...
def process(client: Handle, /) -> _News: ...
def inherited(client: Handle, /) -> bool: ...
def fd(client: Handle, /) -> int: ...
def announce_close(client: Handle, /) -> None: ...
def session_id(client: Handle, /) -> int: ...
def client_state(client: Handle, /) -> State: ...
def list_close(client: Handle, cursor: int, /) -> None: ...
def watch_pause(watch: Handle, paused: bool, /) -> None: ...
def lock_open(client: Handle, key: str, config: _Struct, /) -> Handle: ...
def lock_token(lock: Handle, /) -> int: ...
def lock_deadline_ms(lock: Handle, /) -> int: ...
def task_open(client: Handle, type: str, config: _Struct, /) -> Handle: ...
def task_running(task: Handle, /) -> bool: ...
def task_release(task: Handle, /) -> None: ...

# These take a handle first and options last. One with a ticket in its options gives its result as news.
_Request = Callable[..., Result | None]
_Subscribe = Callable[..., Handle]

get: _Request
put: _Request
add: _Request
delete: _Request
register: _Request
deregister: _Request
txn: _Request
list: _Request
list_more: _Request
lock_acquire: _Request
lock_release: _Request
leader: _Request
once_begin: _Request
once_end: _Request
last_run: _Request
get_status: _Request
sessions: _Request
agents: _Request
locks: _Request
evict: _Request
job_submit: _Request
job_show: _Request
job_cancel: _Request
jobs: _Request
task_claim: _Request
task_stage: _Request
task_plan: _Request
task_finish: _Request
task_fail: _Request
watch_open: _Subscribe
follow: _Subscribe
job_subscribe: _Subscribe

FOREVER: int
NO_RESTORE: int
NO_WAIT: int
CACHED: int
KEYS_ONLY: int
CHILDREN: int
EPHEMERAL: int
RECURSIVE: int
ALL: int
EXACT: int
SNAPSHOT: int
HISTORY: int
LOCKS: int
DRY_RUN: int
RENEW: int
IF_EXISTS: int
IF_ABSENT: int
IF_VALUE: int
IF_REVISION: int
IF_LOCK: int
OP_GET: int
OP_PUT: int
OP_DELETE: int
OP_ADD: int
