"""Spreads 64 shards evenly over workers that come and go. Usage: shards.py NAME"""

import asyncio
import contextlib
import hashlib
import sys

import muster


def owners(workers: list[str]) -> list[str]:
    """Every worker works out the same answer. Each shard prefers the same workers as before, so few shards move."""
    room = {worker: len(range(place, 64, len(workers))) for place, worker in enumerate(sorted(workers))}
    chosen = []
    for shard in range(64 if workers else 0):
        chosen.append(min((hashlib.sha1(f"{shard}{w}".encode()).digest(), w) for w in room if room[w])[1])
        room[chosen[-1]] -= 1
    return chosen


async def serve(client: muster.AsyncClient, shard: int) -> None:
    while True:
        # The lock keeps the new owner out until the old one has stopped. Its loss cancels the block.
        with contextlib.suppress(muster.LockLost):
            async with client.lock(f"/shards/locks/{shard}"):
                await asyncio.Event().wait()  # The shard's work goes here.


async def main(name: str) -> None:
    me = f"/shards/workers/{name}"
    tasks: dict[int, asyncio.Task[None]] = {}
    async with muster.connect_async() as client, client.registered(me), client.mirror("/shards/workers") as workers:
        while True:
            seen = workers.revision
            mine = {shard for shard, owner in enumerate(owners(list(workers))) if owner == me}
            for shard in tasks.keys() - mine:
                tasks.pop(shard).cancel()
            for shard in mine - tasks.keys():
                tasks[shard] = asyncio.create_task(serve(client, shard))
            await workers.wait_for(lambda: workers.revision != seen)


asyncio.run(main(sys.argv[1]))
