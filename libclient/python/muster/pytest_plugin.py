"""Fixtures that give each test an agent of its own. pytest finds them once the package is installed."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from .client import Client
from .errors import Unavailable

_PATIENCE = 30


class Agent:
    """A muster-agent in a folder of its own, by default on a SQLite file there.

    It runs $MUSTER_AGENT, or else the muster-agent on the PATH.
    """

    def __init__(self, folder: Path, *flags: str, database: str | None = None) -> None:
        program = shutil.which(os.environ.get("MUSTER_AGENT", "muster-agent"))
        if program is None:
            raise FileNotFoundError("there is no muster-agent: install it, or set MUSTER_AGENT to its path")
        self.folder = folder
        self.socket = str(folder / "agent.sock")
        self._command = [program, "--db", database or f"sqlite:{folder}/agent.db", "--socket", self.socket, *flags]
        self._log = folder / "agent.log"
        self.start()

    def start(self) -> None:
        """Starts it on the same data, and waits until it is ready."""
        # The developer's own settings must not point a test at a real namespace.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MUSTER_")}
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=environment, stdout=log, stderr=log)
        give_up = time.monotonic() + _PATIENCE
        while not self._ready():
            if self.process.poll() is not None or time.monotonic() > give_up:
                self.kill()
                raise RuntimeError(f"muster-agent did not start:\n{self.log()}")
            time.sleep(0.005)

    def stop(self) -> None:
        """Stops it in good order. Its clients lose nothing if it starts again in time."""
        self.process.terminate()
        self.process.wait(_PATIENCE)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def _ready(self) -> bool:
        try:
            if not os.path.exists(self.socket):
                return False
            with Client(self.socket, timeout=1) as client:
                return client.status().ready
        except Unavailable:
            return False


@pytest.fixture
def muster_agent(monkeypatch: pytest.MonkeyPatch) -> Iterator[Agent]:
    """A new agent with no keys. $MUSTER_SOCKET points to it, so `muster.connect()` and child processes find it."""
    # pytest's own folders can be too deep for a socket's path.
    with tempfile.TemporaryDirectory(prefix="muster-") as folder:
        agent = Agent(Path(folder))
        monkeypatch.setenv("MUSTER_SOCKET", agent.socket)
        yield agent
        agent.kill()


@pytest.fixture
def muster_client(muster_agent: Agent) -> Iterator[Client]:
    """A client of `muster_agent`."""
    with Client(muster_agent.socket) as client:
        yield client
