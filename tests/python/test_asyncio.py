"""What differs with asyncio: the forms of `with` and `for`, cancellation, and losses."""

import asyncio
import inspect

import pytest
from support import PATIENCE, eventually, frozen, in_event_loop, queue_reaches

import muster


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


@pytest.mark.parametrize("name", [name.removeprefix("Async") for name in muster.__all__ if name.startswith("Async")])
def test_each_class_has_the_methods_of_its_blocking_twin(name):
    def methods(kind):
        return {key: inspect.isfunction(value) and list(inspect.signature(value).parameters)
                for key, value in inspect.getmembers(kind) if not key.startswith("_")}

    blocking = getattr(muster, name)
    assert methods(blocking) == methods(getattr(muster, "Async" + name))
    public = [value for key, value in inspect.getmembers(blocking) if not key.startswith("_")]
    assert not any(map(inspect.iscoroutinefunction, public))


@in_event_loop
async def test_requests_are_pipelined_and_take_effect_in_order(muster_agent):
    async with muster.connect_async(timeout=PATIENCE) as client, client.watch("/a") as events:
        revisions = await asyncio.gather(*(client.put("/a", str(number)) for number in range(500)))
        assert revisions == sorted(set(revisions)) and (await client.get("/a")).text == "499"
        async for event in events:
            assert event.revision == revisions.pop(0)
            if not revisions:
                break
        assert await client.get("/missing") is None
        with pytest.raises(muster.ConditionFailed):
            await client.put("/a", "", when=[muster.if_absent("/a")])


@in_event_loop
async def test_elections_registrations_mirrors_and_jobs(muster_agent):
    client = await muster.connect_async(timeout=PATIENCE)
    unopened = client.mirror("/s")
    with pytest.raises(muster.Invalid):
        len(unopened)
    mirror, leaders = await unopened, client.follow("/e")
    async with client.registered("/s/a", "here"), client.lock("/e", "east") as held, held.once_per(60) as attempt:
        assert attempt.due
        assert await mirror.wait_for(lambda: "/s/a" in mirror, PATIENCE)
        assert await anext(leaders) is None and (await leaders.next(PATIENCE)).text == "east"
    assert await mirror.wait_for(lambda: not mirror, PATIENCE)

    job = await client.submit_job("job", "t")
    async with client.worker("t", job=job) as worker:
        async for task in worker:
            await (worker.stage([("k", "v")]) if task.number else worker.plan(["one"]))
            await worker.finish()
    assert (await client.wait_for_job(job)).written == 1
    await client.close()
    assert [leader async for leader in leaders] == [None]


@in_event_loop
async def test_an_agent_that_is_not_there_is_named():
    with pytest.raises(muster.Unavailable, match="/no/such.sock"):
        await muster.connect_async("/no/such.sock", timeout=0.01)


@in_event_loop
async def test_a_cancelled_wait_for_a_lock_leaves_the_queue(other):
    async with muster.connect_async() as client:
        with other.lock("/l"):
            waiting = asyncio.create_task(client.lock("/l").acquire())
            await turns(2)
            assert queue_reaches(other, "/l", 2)
            await cancel(waiting)
            assert queue_reaches(other, "/l", 1)


@pytest.mark.parametrize("delay", range(3))
@in_event_loop
async def test_a_grant_that_crosses_a_cancellation_is_given_back(other, delay):
    async def hold():
        async with client.lock("/l"):
            await asyncio.Event().wait()

    async with muster.connect_async() as client:
        holding = asyncio.create_task(hold())
        await turns(1)
        assert queue_reaches(other, "/l", 1)
        await turns(delay)
        await cancel(holding)
        assert queue_reaches(other, "/l", 0)


@pytest.mark.parametrize("taken", [False, True])
@in_event_loop
async def test_a_cancelled_registration_leaves_no_key(other, taken):
    async with muster.connect_async(timeout=PATIENCE) as client:
        if taken:
            other.register("/s")
        registering = asyncio.create_task(client.register("/s"))
        await turns(1)
        assert eventually(lambda: other.get("/s"))
        await cancel(registering)
        other.deregister("/s")
        for _ in range(5):  # A registration that was still wanted would be put within these round trips.
            await client.put("/sync", "")
        assert await client.get("/s") is None


@in_event_loop
async def test_a_cancelled_claim_takes_no_task(other):
    async with muster.connect_async() as client, client.worker("t") as worker:
        claiming = asyncio.create_task(worker.claim())
        await turns(1)
        await cancel(claiming)
        other.submit_job("job", "t")
        assert other.worker("t").claim(PATIENCE).number == 0 and not worker.running


@in_event_loop
async def test_a_cancelled_read_of_a_watch_loses_no_event(other):
    async with muster.connect_async() as client, client.watch("/") as events:
        for number in range(6):
            reading = asyncio.create_task(events.next())
            await turns(1)
            other.put(f"/{number}", "")
            await turns(number % 3)
            reading.cancel()
            await asyncio.wait([reading])
            event = await events.next(PATIENCE) if reading.cancelled() else reading.result()
            assert event.key == f"/{number}"


@in_event_loop
async def test_a_lost_lock_cancels_its_block_and_raises(other):
    told = asyncio.Event()
    async with muster.connect_async() as client:
        with pytest.raises(muster.LockLost):
            async with client.lock("/l", on_lost=told.set):
                other.evict(client.session)
                await asyncio.sleep(PATIENCE)
                pytest.fail("the block ran on")
        await told.wait()
        async with client.lock("/l") as held:
            assert not await held.wait_lost(0.01)


@in_event_loop
async def test_closing_completes_every_open_request(muster_agent):
    client = await muster.connect_async(timeout=PATIENCE)
    with frozen(muster_agent):
        requests = asyncio.gather(client.get("/a"), client.put("/a", ""), return_exceptions=True)
        await turns(2)
        await client.close()
        assert [type(error) for error in await requests] == [muster.Closed, muster.UnknownOutcome]


@in_event_loop
async def test_a_client_refuses_another_event_loop(muster_agent):
    async with muster.connect_async() as client:
        with pytest.raises(muster.Invalid, match="another event loop"):
            await asyncio.to_thread(asyncio.run, client.put("/a", ""))
        assert await client.get("/a") is None
