"""Signals, the GIL, forks and exits, each in a process of its own."""

import signal
from pathlib import Path

import pytest
from support import eventually, finish, frozen, queue_reaches


def interrupt(process):
    """Sends Ctrl-C once the main thread sleeps."""
    assert eventually(lambda: Path(f"/proc/{process.pid}/stat").read_text().rsplit(") ")[1][0] == "S")
    process.send_signal(signal.SIGINT)


@pytest.mark.parametrize("call", [
    "client.get('/a')",
    "client.put('/a', '')",
    "client.lock('/l').acquire()",
    "client.register('/s')",
    "client.worker('t').claim()",
    "client.mirror('/')",
    "next(events)",
    "held.wait_lost()",
    "muster.connect(timeout=600)",
])
def test_ctrl_c_interrupts_a_call_that_a_frozen_agent_would_never_answer(script, muster_agent, call):
    process = script(f"""
        client = muster.connect(session_timeout=600, timeout=600)
        events, held = client.watch("/none"), client.lock("/held")
        held.acquire()
        input("ready\\n")
        try:
            print("calling")
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert process.stdout.readline() == "ready\n"
    with frozen(muster_agent):
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "calling\n"
        interrupt(process)
        assert finish(process) == "interrupted\n"


def test_a_signal_that_raises_leaves_the_queue_and_one_that_does_not_keeps_its_place(script, client):
    with client.lock("/l"):
        process = script("""
            client = muster.connect()
            signal.signal(signal.SIGUSR1, lambda *_: print("handled", client.get("/a")))
            try:
                client.lock("/l").acquire()
            except KeyboardInterrupt:
                input()
        """)
        assert queue_reaches(client, "/l", 2)
        before = client.locks("/l")
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "handled None\n" and client.locks("/l") == before
        process.send_signal(signal.SIGINT)
        assert queue_reaches(client, "/l", 1) and process.poll() is None


def test_a_signal_handler_may_close_the_client_that_it_interrupted(script, client):
    with client.lock("/l"):
        process = script("""
            client = muster.connect()
            signal.signal(signal.SIGTERM, lambda *_: client.close())
            try:
                client.lock("/l").acquire()
            except muster.Closed:
                print("closed")
        """)
        assert queue_reaches(client, "/l", 2)
        process.terminate()
        assert finish(process) == "closed\n"


def test_a_session_outlives_its_timeout_while_the_gil_is_held(script, client):
    process = script("""
        import ctypes
        with muster.connect(session_timeout=6) as client, client.lock("/l") as held, client.watch("/a") as events:
            print("computing")
            ctypes.PyDLL(None).sleep(7)  # PyDLL keeps the GIL.
            client.put("/done", "", when=[held.condition])
            print(events.next(30).key)
    """)
    assert process.stdout.readline() == "computing\n"
    client.put("/a", "")
    assert finish(process) == "/a\n"


@pytest.mark.parametrize("fork", ["os.fork()", "ctypes.PyDLL(None).fork()"], ids=["os", "unknown_to_python"])
def test_after_a_fork_nothing_is_stale_and_the_parents_lock_stands(script, fork):
    process = script(f"""
        import ctypes, os, sys
        def refused(error, call):
            try:
                call()
            except error:
                return True

        with muster.connect(timeout=30) as client, client.registered("/parent"), client.lock("/l") as held:
            mirror, events, worker = client.mirror("/m"), client.watch("/m"), client.worker("t")
            session, token = client.session, held.token
            if (child := {fork}) == 0:
                assert not held.held and held.wait_lost() and refused(muster.LockLost, lambda: held.token)
                assert refused(muster.Closed, lambda: next(events)) and refused(muster.Closed, worker.claim)
                client.put("/m/a", "1")
                assert mirror["/m/a"].text == "1"
                client.register("/m/child")
                assert mirror.wait_for(lambda: "/m/child" in mirror, 30) and client.session != session
                assert not held.acquire(wait=0)
                sys.exit(0)  # This leaves all three blocks.
            assert os.waitpid(child, 0)[1] == 0
            assert [events.next(30).type for _ in range(3)] == ["add", "add", "delete"]
            client.put("/a", "", when=[muster.if_lock("/l", token), muster.if_exists("/parent")])
            print("stands")
    """)
    assert finish(process) == "stands\n"


def test_nothing_is_stale_in_a_child_that_closes_the_inherited_client(script):
    process = script("""
        import os
        client = muster.connect(timeout=30)
        mirror, events = client.mirror("/m"), client.watch("/m")
        if os.fork() == 0:
            client.close()
            for use in (lambda: len(mirror), lambda: events.next(0)):
                try:
                    use()
                except muster.Closed:
                    print("closed")
            os._exit(0)
        os.wait()
    """)
    assert finish(process) == "closed\nclosed\n"


def test_the_workers_of_a_pool_exclude_each_other_through_an_inherited_lock(script):
    process = script("""
        import multiprocessing
        client = muster.connect(timeout=30)
        lock = client.lock("/l")
        def count(_):
            with lock:
                client.put("/n", str(int(client.get("/n").text) + 1))
        client.put("/n", "0")
        with lock:
            pool = multiprocessing.get_context("fork").Pool(3)
        pool.map(count, range(60), chunksize=1)
        print(client.get("/n").text)
    """)
    assert finish(process) == "60\n"


def test_a_child_does_not_keep_its_dead_parents_lock(script, client):
    process = script("""
        import os
        muster.connect(session_timeout=600).lock("/l").acquire()
        if os.fork() == 0:
            input()
        os._exit(0)
    """)
    assert process.wait() == 0 and client.lock("/l").acquire(wait=30)


def test_a_program_exits_cleanly_with_daemon_threads_inside_the_library(script, client):
    with client.lock("/l"):
        process = script("""
            import threading
            client = muster.connect()
            def read():
                while True:
                    client.get("/a", cached=True)
            for work in (read, read, client.lock("/l").acquire, client.watch("/").next):
                threading.Thread(target=work, daemon=True).start()
            while len(client.locks("/l")) < 2:
                pass
        """)
        assert finish(process) == ""
