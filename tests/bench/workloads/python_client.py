"""Measures the Python package, or kazoo. It prints the rounds that it made, and the seconds that they took.

usage: python_client.py muster|kazoo ADDRESS WORKLOAD SECONDS
"""

import asyncio
import collections
import itertools
import os
import sys
import time

IN_FLIGHT = 256
KEYS = [f"/python/{number:024}" for number in range(1000)]
VALUES = {key: os.urandom(128).hex().encode() for key in KEYS}


def rounds_of(seconds):
    """Yields keys in turn until the time is up."""
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda key: time.perf_counter() < end, itertools.cycle(KEYS))


def check(key, value):
    if value != VALUES[key]:
        sys.exit(f"{key} has the wrong value")


def one_at_a_time(request):
    return lambda keys: sum(1 for _ in map(request, keys))


class Muster:
    def __init__(self, socket):
        import muster
        self.socket, self.connect_async = socket, muster.connect_async
        self.client = muster.connect(socket, timeout=60)
        self.client.txn(then=[muster.Step.put(key, b"") for key in KEYS])
        self.lock = self.client.lock("/python-lock")

    def get(self, key):
        check(key, self.client.get(key).value)

    def cached_get(self, key):
        check(key, self.client.get(key, cached=True).value)

    def put_with_ttl(self, key):
        self.client.put(key, VALUES[key], ttl=3600)

    def add(self, key):
        self.client.add("/features/counter")

    def share_lock(self, key):
        with self.client.lock("/features/lock", shared=True):
            pass

    def reload(self, rows):
        """Loads the same rows each time, but for one in a thousand."""
        label = f"python-{time.time_ns()}"
        job = self.client.submit_job(label, "python", prefix=f"/python-{rows}")
        with self.client.worker("python", job=job) as worker:
            for task in worker:
                if task.kind == "plan":
                    worker.plan(["all"])
                else:
                    worker.stage((f"{row:024}", VALUES[KEYS[0]] if row % 1000 else label) for row in range(rows))
                worker.finish()
        if self.client.wait_for_job(job).state != "FINISHED":
            sys.exit("a job failed")

    def pipelined_cached_gets(self, keys):
        async def get(client, key):
            check(key, (await client.get(key, cached=True)).value)

        return asyncio.run(self._in_tasks(get, keys))

    def pipelined_puts(self, keys):
        return asyncio.run(self._in_tasks(lambda client, key: client.put(key, VALUES[key]), keys))

    async def _in_tasks(self, request, keys):
        async def task():
            rounds = 0
            for rounds, key in enumerate(keys, 1):
                await request(client, key)
            return rounds

        async with self.connect_async(self.socket, timeout=60) as client:
            return sum(await asyncio.gather(*(task() for _ in range(IN_FLIGHT))))


class Kazoo:
    def __init__(self, port):
        from kazoo.client import KazooClient
        self.client = KazooClient(f"127.0.0.1:{port}", timeout=30)
        self.client.start(timeout=60)
        if self.client.exists("/python") is None:
            for created in [self.client.create_async(key) for key in ["/python", *KEYS]]:
                created.get()
        self.lock = self.client.Lock("/python-lock")

    def get(self, key):
        self.client.sync_async(key)
        self.cached_get(key)

    def cached_get(self, key):
        check(key, self.client.get(key)[0])

    def pipelined_cached_gets(self, keys):
        return self._in_window(self.client.get_async, keys, lambda key, answer: check(key, answer[0]))

    def pipelined_puts(self, keys):
        return self._in_window(lambda key: self.client.set_async(key, VALUES[key]), keys, lambda key, answer: None)

    @staticmethod
    def _in_window(request, keys, verify):
        """Waiting for the oldest answer costs kazoo less than a callback for each, which would take another thread."""
        window, rounds = collections.deque(), 0
        for rounds, key in enumerate(keys, 1):
            window.append((key, request(key)))
            if len(window) == IN_FLIGHT:
                oldest, answer = window.popleft()
                verify(oldest, answer.get())
        for key, answer in window:
            verify(key, answer.get())
        return rounds


def main(library, address, workload, seconds):
    system = {"muster": Muster, "kazoo": Kazoo}[library](address)

    def lock_and_unlock(key):
        with system.lock:
            pass

    name, _, rows = workload.partition(":")
    run = {
        "cached-1": one_at_a_time(system.cached_get),
        "cached-256": system.pipelined_cached_gets,
        "get-1": one_at_a_time(system.get),
        "put-256": system.pipelined_puts,
        "lock-1": one_at_a_time(lock_and_unlock),
        "ttl": one_at_a_time(lambda key: system.put_with_ttl(key)),
        "add": one_at_a_time(lambda key: system.add(key)),
        "shared": one_at_a_time(lambda key: system.share_lock(key)),
        "reload": one_at_a_time(lambda key: system.reload(int(rows))),
    }[name]
    system.pipelined_puts(iter(KEYS))
    run(rounds_of(min(float(seconds), 0.5)))
    start = time.perf_counter()
    rounds = run(rounds_of(float(seconds)))
    print(rounds, time.perf_counter() - start)
    system.get(KEYS[-1])


if __name__ == "__main__":
    main(*sys.argv[1:])
