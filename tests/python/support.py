"""Waiting on conditions."""

import asyncio
import contextlib
import functools
import os
import signal
import time

PATIENCE = 30


def eventually(condition):
    give_up = time.monotonic() + PATIENCE
    while not (outcome := condition()) and time.monotonic() < give_up:
        time.sleep(0.005)
    return outcome


def queue_reaches(client, key, length):
    return eventually(lambda: len(client.locks(key)) == length)


def in_event_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 2 * PATIENCE))

    return run


@contextlib.contextmanager
def frozen(agent):
    agent.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, agent.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        agent.process.send_signal(signal.SIGCONT)


def finish(process):
    """All that a process goes on to print. It must succeed."""
    assert process.wait(PATIENCE) == 0, process.stdout.read()
    return process.stdout.read()
