"""What the tests of the Python package share. Their agents come from the package's own fixtures."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import muster


@pytest.fixture
def client(muster_agent):
    with muster.connect(name="tester", timeout=30) as made:
        yield made


@pytest.fixture
def other(muster_agent):
    with muster.connect(name="other", timeout=30) as made:
        yield made


@pytest.fixture
def spawn(muster_agent):
    """Starts a command, which ends with the test. So do its children."""
    started = []

    def start(*command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(command, text=True, start_new_session=True, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def script(spawn):
    """Runs Python code that has `muster` imported, in a process of its own."""
    # A test run in the background inherits an ignored SIGINT.
    preamble = "import signal, muster; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    python = (sys.executable, "-u", "-W", "ignore:This process")  # From 3.12 on, a fork beside threads gives a warning.
    return lambda code: spawn(*python, "-c", preamble + textwrap.dedent(code))
