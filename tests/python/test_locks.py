"""Locks and elections."""

import concurrent.futures
import gc
import os
import pwd
import threading
import time

import pytest
from support import PATIENCE, eventually, frozen, queue_reaches

import muster


def test_a_lock_excludes_others_and_each_grant_has_a_higher_token(client, other):
    with client.lock("/l") as held:
        first = held.token
        assert held.held and 0 < held.time_left <= 30
        assert not other.lock("/l").acquire(wait=0) and not client.lock("/l").acquire(wait=0.01)
        with pytest.raises(muster.Busy), other.lock("/l", wait=0):
            pass
        fence = held.condition
        client.put("/a", "", when=[fence])
    assert client.locks() == () and not held.held and held.time_left == 0
    with pytest.raises(muster.LockLost):
        held.token
    with pytest.raises(muster.Invalid):
        held.release()
    with held:
        assert held.token > first
        with pytest.raises(muster.ConditionFailed):
            client.put("/a", "", when=[fence])


def test_a_limit_makes_a_semaphore(client):
    assert [client.lock("/l", limit=2).acquire(wait=0) for _ in range(3)] == [True, True, False]


def test_shared_holders_exclude_only_an_exclusive_one(client):
    with client.lock("/l", shared=True), client.lock("/l", shared=True, wait=0):
        assert [(place.held, place.shared) for place in client.locks()] == [(True, True)] * 2
        assert not client.lock("/l").acquire(wait=0)


def test_a_held_lock_outlives_the_programs_reference_to_it(client, other):
    assert client.lock("/l").acquire()
    gc.collect()
    client.get("/sync")
    assert not other.lock("/l").acquire(wait=0)


def test_threads_that_share_one_lock_object_take_turns(client):
    lock, inside, tokens = client.lock("/l"), [], []

    def work(_):
        with lock:
            inside.append(None)
            tokens.append(lock.token)
            time.sleep(0.001)
            assert len(inside) == 1
            inside.pop()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert tokens == sorted(set(tokens)) and len(tokens) == 40


def test_a_loss_is_told_in_every_way_before_anyone_else_is_granted_the_lock(client, other):
    told = threading.Event()
    with pytest.raises(muster.LockLost), client.lock("/l", on_lost=told.set) as held:
        assert not held.wait_lost(timeout=0)
        other.evict(client.session)
        assert held.wait_lost(PATIENCE) and told.wait(PATIENCE) and not held.held
        granted = other.lock("/l").acquire(wait=0)
        assert not (granted and held.time_left > 0)
        with pytest.raises(muster.LockLost):
            held.token
        with pytest.raises(muster.LockLost, match="release it"):
            held.acquire()
    assert granted or other.lock("/l").acquire(PATIENCE)


def test_a_loss_does_not_hide_the_blocks_own_exception(client, other):
    with pytest.raises(ZeroDivisionError), client.lock("/l") as held:
        other.evict(client.session)
        assert held.wait_lost(PATIENCE)
        raise ZeroDivisionError


def test_a_holder_whose_agent_is_frozen_is_told(muster_agent):
    with muster.connect(session_timeout=3) as client:
        lock = client.lock("/l")
        assert lock.acquire()
        with frozen(muster_agent):
            assert lock.wait_lost(PATIENCE)


def test_a_wait_goes_on_in_a_new_session(client, other):
    client.register("/alive")
    old, lock = client.session, client.lock("/l")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with other.lock("/l"):
            waiting = pool.submit(lock.acquire)
            assert queue_reaches(other, "/l", 2)
            other.evict(old)
            assert eventually(lambda: [place.session != old for place in other.locks("/l")] == [True, True])
        assert waiting.result(PATIENCE) and lock.held


def test_closing_the_client_ends_a_wait_in_another_thread(client, other):
    with other.lock("/l"), concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.lock("/l").acquire)
        assert queue_reaches(other, "/l", 2)
        client.close()
        assert isinstance(waiting.exception(PATIENCE), muster.Closed)
        assert queue_reaches(other, "/l", 1)


def test_an_agents_restart_loses_nothing(client, muster_agent):
    with client.lock("/l") as held, client.watch("/a") as events, client.states() as states:
        token = held.token
        muster_agent.stop()
        muster_agent.start()
        assert "reconnected" in states
        client.put("/a", "", when=[held.condition])
        assert held.token == token and events.next(PATIENCE).key == "/a" and client.state == "reconnected"


def test_an_elections_leader_can_be_read_and_followed(client, other):
    with other.follow("/e") as leaders:
        assert next(leaders) is None and other.leader("/e") is None
        with client.lock("/e", "east") as held:
            leader = next(leaders)
            assert (leader.text, leader.token, leader.held, leader.author.name) == ("east", held.token, True, "tester")
            assert other.leader("/e") == leader and len(leader) == len(leader._fields)
        assert next(leaders) is None


def test_operators_see_a_locks_queue_and_its_history(client):
    with client.lock("/e", "east") as held:
        token = held.token
        (place,) = client.locks("/e", cached=True)
        assert (place.election, place.evicted, place.silent, place.ends_in) == (True, False, 0, None)
        assert place.author.user == pwd.getpwuid(os.getuid()).pw_name
    left, end = client.watch("/e", history=True, locks=True)
    assert (left.cause, left.tenure.token, left.tenure.held, end.type) == ("released", token, True, "end")
    assert left.tenure.joined <= left.tenure.granted <= left.entry.time


def test_a_period_has_one_run_whose_end_is_recorded(client, other):
    hour, noon = 3600, 1_700_000_000
    lock = client.lock("/job")
    assert client.last_run("/job") is None and lock.is_due(hour, at=noon)
    with pytest.raises(ZeroDivisionError), lock, lock.once_per(hour, at=noon) as attempt:
        assert attempt.due and attempt.previous is None and other.last_run("/job").state == "running"
        raise ZeroDivisionError
    failed = other.last_run("/job")
    assert (failed.state, failed.exit_status, failed.period) == ("finished", 1, hour)
    assert failed.period_start == noon - noon % hour and not lock.is_due(hour, at=noon + 1)

    with other.lock("/job") as held:
        with held.once_per(hour, at=noon + 1) as attempt:
            assert not attempt.due
        with held.once_per(hour, at=noon + hour) as attempt:
            assert attempt.due and attempt.previous == failed
    assert client.last_run("/job").exit_status == 0


def test_a_run_whose_lock_is_lost_ends_without_waiting_for_the_release(muster_agent, other):
    with muster.connect(session_timeout=600, timeout=600) as client:
        with pytest.raises(muster.LockLost), client.lock("/job") as held:
            with held.once_per(3600):
                other.evict(client.session)
                assert held.wait_lost(PATIENCE)
            assert held.time_left > 0
        assert eventually(lambda: other.last_run("/job").state == "finished")


def test_mistakes_that_would_skip_runs_or_the_lock_are_refused(client):
    with client.lock("/job") as held:
        with pytest.raises(muster.Invalid, match="ahead"), held.once_per(60, at=time.time() * 1000):
            pass
        with pytest.raises(muster.Invalid, match="with"):
            bool(held.once_per(60))
        with pytest.raises(SystemExit), held.once_per(60):
            raise SystemExit(0)
    assert client.last_run("/job").exit_status == 0
    with pytest.raises(TypeError):
        held.acquire(True)


def test_a_lock_that_is_not_held_begins_no_run(client, other):
    with pytest.raises(muster.Invalid):
        client.lock("/job").once_per(60)
    with pytest.raises(muster.LockLost), client.lock("/job") as held:
        other.evict(client.session)
        assert held.wait_lost(PATIENCE)
        with held.once_per(60):
            pytest.fail("the block ran")
    assert other.last_run("/job") is None
