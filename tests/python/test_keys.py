"""Keys, transactions, registration and errors."""

import concurrent.futures
import math
import os
import threading
import time

import pytest
from support import eventually, frozen

import muster
from muster import Step


def test_an_entry_has_its_value_its_history_and_its_author(client):
    first = client.put("a//b", "é")
    second = client.put("/a/b", b"\0\xff")
    entry = client.get("/a/b")
    assert (entry.key, entry.value, entry.revision, entry.created) == ("/a/b", b"\0\xff", second, first)
    assert (entry.version, entry.session, entry.ttl, entry.expires_in) == (2, 0, None, None)
    assert (entry.author.name, entry.author.uid, entry.author.pid) == ("tester", os.getuid(), os.getpid())
    assert time.time() - 600 < entry.created_time <= entry.time < time.time() + 600
    assert client.get("/a/b", cached=True) == entry
    assert client.get("/missing") is None


def test_a_write_happens_only_if_its_conditions_hold(client):
    revision = client.put("/a", "1", when=[muster.if_absent("/a")])
    false = [muster.if_absent("/a"), muster.if_exists("/b"), muster.if_value("/a", "2"), muster.if_lock("/l", 1),
             muster.if_revision("/a", revision + 1)]
    for condition in false:
        with pytest.raises(muster.ConditionFailed):
            client.put("/a", "3", when=[condition])
        with pytest.raises(muster.ConditionFailed):
            client.delete("/a", when=[condition])
    true = [muster.if_exists("/a"), muster.if_value("/a", b"1"), muster.if_revision("/a", revision)]
    assert client.delete("/a", when=iter(true)) == 1


def test_a_transaction_runs_one_branch_and_is_true_if_it_was_the_first(client):
    def create():
        return client.txn(when=[muster.if_absent("/a")], then=[Step.put("/a", "1"), Step.put("/a/b", "2")],
                          otherwise=[Step.get("/a"), Step.delete("/a", recursive=True)])

    created = create()
    assert created and created.steps[1].revision == client.get("/a/b").revision
    again = create()
    assert not again and again.steps[0].entry.text == "1" and again.steps[1].deleted == 2


def test_an_add_counts_and_keeps_or_renews_its_ttl(client):
    assert client.add("/n") == (1, None, client.get("/n").revision)
    assert client.add("/n", -3, ttl=100).number == -2
    assert 0 < client.add("/n", ttl=1000).expires_in <= 100 < client.add("/n", ttl=1000, renew=True).expires_in
    (step,) = client.txn(then=[Step.add("/n", 5, ttl=10, renew=True)]).steps
    assert step.number == 5 and 0 < step.expires_in <= 10 and client.get("/n").ttl == 10
    client.put("/n", "text")
    with pytest.raises(muster.Invalid):
        client.add("/n")


def test_a_key_with_a_ttl_goes_and_the_event_says_why(client):
    with client.watch("/") as events:
        client.put("/a", "", ttl=0.05)
        client.txn(then=[Step.put("/b", "", ttl=0.05)])
        seen = {(event.type, event.key, event.cause) for event in (events.next(30) for _ in range(4))}
    assert seen == {("add", "/a", ""), ("add", "/b", ""), ("delete", "/a", "ttl"), ("delete", "/b", "ttl")}


def test_a_listing_has_all_its_pages(client):
    keys = [f"/many/{number:04}" for number in range(3000)]
    for start in range(0, len(keys), 1000):
        client.txn(then=[Step.put(key, "x" * 1000) for key in keys[start:start + 1000]])
    assert [entry.key for entry in client.list("/many")] == keys
    assert {entry.value for entry in client.list("/many", keys_only=True, cached=True)} == {b""}
    assert client.children("/") == ["many"] and client.list("/none") == []
    with pytest.raises(muster.Invalid):
        client.delete("/", recursive=True)
    assert client.delete("/", recursive=True, allow_root=True) == len(keys)


def test_a_registration_lasts_for_its_block_or_its_session(client, other):
    with client.registered("/s/a", "here"):
        assert other.get("/s/a").session == client.session
        with pytest.raises(muster.Busy):
            other.register("/s/a", timeout=1)
        with pytest.raises(muster.OwnershipError):
            other.put("/s/a", "", ephemeral=True)
    assert other.get("/s/a") is None
    client.register("/s/b")
    client.register("/s/c")
    client.deregister("/s/b")
    assert other.children("/s") == ["c"]
    client.close()
    assert eventually(lambda: other.children("/s") == [])


def test_a_block_that_ends_in_an_outage_takes_its_key_away_afterwards(muster_agent, other):
    with muster.connect(timeout=1) as client:
        with client.registered("/s/a", timeout=30):
            muster_agent.stop()
        muster_agent.start()
        assert eventually(lambda: other.get("/s/a") is None) and client.session != 0


def test_a_new_session_gets_the_registrations_of_one_that_was_evicted(client, other):
    client.register("/s/a", "here")
    old = client.session
    with client.states() as states:
        other.evict(old)
        assert "disconnected" in states and "connected" in states
    assert eventually(lambda: (entry := other.get("/s/a")) and entry.session == client.session != old)


@pytest.mark.parametrize("call, error, message", [
    (lambda client: client.get("/a/../b"), muster.Invalid, "segment"),
    (lambda client: client.get("/a\0b"), ValueError, "NUL"),
    (lambda client: client.get("/\ud800"), UnicodeError, "surrogate"),
    (lambda client: client.get(None), TypeError, "expected str"),
    (lambda client: client.put("/a", 1), TypeError, "expected bytes or str"),
    (lambda client: client.put("/a", bytes(2**20 + 1)), muster.LimitExceeded, "1 MiB"),
    (lambda client: client.put("/a", "", timeout=-0.001), muster.Invalid, "not negative"),
    (lambda client: client.put("/a", "", timeout=math.nan), muster.Invalid, "nan"),
    (lambda client: client.put("/a", "", when=muster.if_absent("/a")), TypeError, "a list of muster.Condition"),
    (lambda client: client.put("/a", "", when=[muster.if_revision("/a", 2**63)]), muster.Invalid, "64 bits"),
    (lambda client: client.txn(then=[muster.if_absent("/a")]), TypeError, "a list of muster.Step"),
    (lambda client: client.put("/a", "", when=[Step.get("/a")]), TypeError, "a list of muster.Condition"),
    (lambda client: client.lock("/l", limit=0), muster.Invalid, "at least 1"),
    (lambda client: client.watch("/", from_revision=0), muster.Invalid, "from 1"),
    (lambda client: muster.connect(session_timeout=0), muster.Invalid, "from 1 s"),
    (lambda client: muster.connect("/no/such.sock", timeout=0.01), muster.Unavailable, "/no/such.sock"),
])
def test_a_bad_argument_is_named_and_changes_nothing(client, call, error, message):
    with pytest.raises(error, match=message):
        call(client)
    assert client.list("/") == []


def test_a_timeout_says_whether_the_request_may_have_had_an_effect(client, muster_agent):
    with frozen(muster_agent):
        with pytest.raises(muster.Unavailable):
            client.get("/a", timeout=0)
        with pytest.raises(muster.UnknownOutcome):
            client.put("/a", "", timeout=0.01)


def test_operators_see_the_agent_and_the_sessions(client):
    client.register("/a")
    status = client.status()
    assert status.ready and status.version == muster.__version__ and status.keys == 1
    (agent,) = client.agents()
    assert agent.agent == status.agent and agent.alive
    (session,) = client.sessions()
    assert (session.session, session.client.name, session.session_timeout) == (client.session, "tester", 30)
    assert all(len(record) == len(record._fields) for record in (status, agent, session, client.get("/a")))
    with pytest.raises(muster.NotFound):
        client.evict(12345)


def test_threads_share_a_client_and_closing_it_under_them_harms_nothing(muster_agent):
    def work(client, key, started):
        with pytest.raises((muster.Closed, muster.UnknownOutcome, muster.SessionEnded, muster.Unavailable)):
            while True:
                revision = client.put(key, key)
                assert client.get(key, cached=True)[:3] == (key, key.encode(), revision)
                client.watch(key).close()
                started.release()

    for _ in range(10):
        client, started = muster.connect(timeout=30), threading.Semaphore(0)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            workers = [pool.submit(work, client, f"/{number}", started) for number in range(4)]
            assert all(started.acquire(timeout=30) for _ in range(12))
            client.close()
        for worker in workers:
            worker.result()


def test_closing_frees_every_thread_and_descriptor(muster_agent):
    def in_use():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    before = in_use()
    with muster.connect() as client:
        kept = client.watch("/"), client.mirror("/")
    assert eventually(lambda: all(now <= then for now, then in zip(in_use(), before))), kept
    for call in (client.status, client.states, client.lock("/l").acquire):
        with pytest.raises(muster.Closed):
            call()
    client.close()
