"""Watches and mirrors."""

import concurrent.futures
import gc
import itertools
import weakref

import pytest
from support import PATIENCE, eventually

import muster
from muster import Step


def take(events, count):
    return [(event.type, event.key, event.value) for event in itertools.islice(events, count)]


def test_a_watch_yields_a_snapshot_and_then_each_change(client, other):
    other.put("/w/a", "1")
    with client.watch("/w", snapshot=True) as events:
        other.put("/w/a", "2")
        other.put("/elsewhere", "")
        other.register("/w/b", "3")
        other.close()
        assert take(events, 4) == [("snapshot", "/w/a", b"1"), ("synced", "", b""), ("update", "/w/a", b"2"),
                                   ("add", "/w/b", b"3")]
        gone = events.next(PATIENCE)
        assert (gone.type, gone.value, gone.cause, gone.by) == ("delete", b"3", "exited", None)
        assert len(gone) == len(gone._fields)
        with pytest.raises(TimeoutError):
            events.next(timeout=0.01)
    assert list(events) == []
    with pytest.raises(muster.Closed):
        events.next()


def test_a_history_ends_by_itself(client):
    revisions = [client.put(key, "") for key in ("/a", "/a/b", "/a")]
    history = client.watch("/a", exact=True, history=True, from_revision=revisions[0])
    assert [event.type for event in history] == ["add", "update", "end"]


@pytest.mark.parametrize("close", [lambda client, events: events.close(), lambda client, events: client.close()])
def test_closing_ends_a_loop_in_another_thread(client, close):
    events = client.watch("/")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        reading = pool.submit(list, events)
        assert eventually(lambda: events._backlog.changed._sleepers)
        close(client, events)
        assert reading.result(PATIENCE) == []


def test_a_watch_that_is_dropped_is_closed(client):
    backlog = weakref.ref(client.watch("/")._backlog)
    gc.collect()
    assert eventually(lambda: backlog() is None)


def test_a_reader_that_stops_costs_bounded_memory_and_misses_nothing(client):
    count, value = 160, bytes(2**18)
    with client.watch("/big") as stalled, client.watch("/big") as prompt:
        for number in range(count):
            client.put(f"/big/{number}", value)
            assert prompt.next(PATIENCE).key == f"/big/{number}"
        assert len(stalled._backlog._items) < count / 2
        assert [stalled.next(PATIENCE).key for _ in range(count)] == [f"/big/{number}" for number in range(count)]


def test_a_snapshot_that_is_larger_than_that_bound_is_not_started_over(client):
    for number in range(12):
        client.put(f"/big/{number}", bytes(2**20))
    with client.watch("/big", snapshot=True) as events:
        assert eventually(lambda: len(events._backlog._items) == 13)
        assert [kind for kind, _, _ in take(events, 13)] == ["snapshot"] * 12 + ["synced"]


def test_a_mirror_is_complete_at_once_and_follows_the_keys(client, other):
    other.put("/m/a", "1")
    with client.mirror("/m") as mirror:
        assert {key: entry.text for key, entry in mirror.items()} == {"/m/a": "1"}
        loop = iter(mirror)
        last = other.txn(then=[Step.put("/m/b", "2"), Step.put("/m/c", "3"), Step.delete("/m/a")]).revision
        assert mirror.wait_for(lambda: mirror.revision == last, PATIENCE)
        assert list(mirror) == ["/m/b", "/m/c"] and mirror["/m/b"].value == b"2" and mirror.get("/m/a") is None
        assert list(loop) == ["/m/a"]
        assert not mirror.wait_for(lambda: "/m/d" in mirror, timeout=0.01)


@pytest.mark.parametrize("close", [lambda client, mirror: mirror.close(), lambda client, mirror: client.close()])
def test_a_mirror_that_no_longer_follows_cannot_be_read(client, close):
    mirror = client.mirror("/")
    close(client, mirror)
    with pytest.raises(muster.Closed):
        mirror.get("/a")


def test_a_failure_to_deliver_is_raised_and_leaves_no_mirror_stale(client, monkeypatch):
    def out_of_memory(event):
        raise MemoryError

    mirror = client.mirror("/")
    monkeypatch.setattr(mirror._replica, "take", out_of_memory)
    client.put("/a", "")
    with pytest.raises(muster.InternalError, match="MemoryError"):
        mirror.wait_for(lambda: False, PATIENCE)
    assert "/a" in client.mirror("/")


def test_a_mirror_forgets_the_keys_of_a_database_that_was_replaced(client, muster_agent):
    client.put("/m/old", "")
    mirror = client.mirror("/m")
    muster_agent.stop()
    for file in muster_agent.folder.glob("agent.db*"):
        file.unlink()
    muster_agent.start()
    with muster.connect() as writer:
        writer.put("/m/new", "")
    assert mirror.wait_for(lambda: list(mirror) == ["/m/new"], PATIENCE)
