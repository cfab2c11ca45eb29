"""A client that is written from docs/protocol.md and the msgpack package alone, to check the agent against that page.

It has no thread, so it keeps its session alive only while it is waiting for a reply or a notification.
"""

import os
import select
import socket
import time
from collections import deque
from typing import Any

import msgpack

Fields = dict[str, Any]


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Refused(Exception):
    """The agent answered with an error."""

    def __init__(self, error: Fields) -> None:
        super().__init__(error["message"])
        self.code: str = error["code"]


class Client:
    """One connection and its session. `hello` holds the agent's answer to the first request."""

    def __init__(self, name: str, timeout_s: float = 30, resume: Fields | None = None) -> None:
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self.socket.connect(os.environ.get("MUSTER_SOCKET", "/run/muster/agent.sock"))
        self.timeout_s = timeout_s
        self.notifications: deque[tuple[str, Fields]] = deque()
        self._unpacker = msgpack.Unpacker()
        self._last_id = 0
        self._replies: dict[int, tuple[Fields | None, Fields]] = {}
        self._pings: dict[int, float] = {}
        self._lease_end = 0.0
        self._last_ping = asked = now()
        self.hello = self.call("hello", version=1, name=name, session_timeout_ms=int(timeout_s * 1000), resume=resume)
        self._extend_lease(asked, self.hello)

    def close(self) -> None:
        """Ends the session, with its ephemeral keys and locks."""
        self.socket.close()

    def send(self, method: str, **params: Any) -> int:
        self._last_id += 1
        self.socket.sendall(msgpack.packb([0, self._last_id, method, [params]]))
        return self._last_id

    def reply(self, request: int) -> Fields:
        while request not in self._replies:
            self.poll()
        error, result = self._replies.pop(request)
        if error is not None:
            raise Refused(error)
        return result

    def call(self, method: str, **params: Any) -> Fields:
        return self.reply(self.send(method, **params))

    def notification(self) -> tuple[str, Fields]:
        while not self.notifications:
            self.poll()
        return self.notifications.popleft()

    def has_lease(self) -> bool:
        """Whether it is safe to act on a lock, with a sixth of the timeout kept for stopping."""
        return now() < self._lease_end - self.timeout_s / 6

    def lock(self, handle: int, key: str, **params: Any) -> int:
        """Waits for the lock and for a lease to hold it under, and gives the token."""
        token: int = self.call("lock", handle=handle, key=key, **params)["token"]
        while not self.has_lease():
            self.poll()
        return token

    def poll(self) -> None:
        """Pings if it is time to, and waits for input until the next ping."""
        interval = self.timeout_s / 12
        if now() >= self._last_ping + interval:
            self._last_ping = now()
            self._pings[self.send("ping")] = self._last_ping
        if not select.select([self.socket], [], [], max(0.0, self._last_ping + interval - now()))[0]:
            return
        data = self.socket.recv(65536)
        if not data:
            raise ConnectionError("the agent closed the connection")
        self._unpacker.feed(data)
        for frame in self._unpacker:
            if frame[0] == 2:
                self.notifications.append((frame[1], frame[2][0]))
                if frame[1] == "ended":
                    self._lease_end = 0.0
            elif frame[1] in self._pings:
                self._extend_lease(self._pings.pop(frame[1]), frame[3] or {})
            else:
                self._replies[frame[1]] = (frame[2], frame[3])

    def _extend_lease(self, asked: float, reply: Fields) -> None:
        self._lease_end = max(self._lease_end, asked + (reply.get("lease_ms") or 0) / 1000)
