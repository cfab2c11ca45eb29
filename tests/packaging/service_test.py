"""The agent in $MUSTER_BUILD_DIR as a service: metrics, probes, logs, and its side of systemd's protocols."""

import json
import os
import re
import shlex
import signal
import socket
import stat
import unittest
from pathlib import Path

from harness import TIMEOUT_S, SOURCE, Case, Postgres, eventually, fetch, free_port, run
from prometheus_client.parser import text_string_to_metric_families

BIN = Path(os.environ["MUSTER_BUILD_DIR"]) / "bin"


class AgentCase(Case):
    def setUp(self):
        super().setUp()
        self.socket = self.scratch / "agent.sock"
        self.sqlite = f"sqlite:{self.scratch}/muster.db"
        self.port = free_port()
        self.cli = [BIN / "muster", "--socket", self.socket, "--timeout", TIMEOUT_S]

    def command(self, *flags, db=None):
        return [BIN / "muster-agent", "--db", db or self.sqlite, "--socket", self.socket, *flags]

    def serving(self, *flags, db=None, **options):
        agent = self.start(*self.command(*flags, db=db), **options)
        agent.wait_for("serving")
        return agent


class Monitoring(AgentCase):
    def metrics(self):
        families = text_string_to_metric_families(fetch(self.port, "/metrics")[1])
        return {sample.name: sample.value for family in families for sample in family.samples}

    def wait_for_status(self, path, status):
        eventually(lambda: fetch(self.port, path)[0] == status, f"{status} from {path}")

    def test_no_port_is_open_unless_asked_for(self):
        agent = self.serving()
        files = {os.readlink(fd) for fd in Path(f"/proc/{agent.pid}/fd").iterdir()}
        rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
        self.assertFalse(files & {f"socket:[{row[9]}]" for row in rows})

    def test_the_figures_follow_what_clients_do(self):
        agent = self.serving("--metrics", f"127.0.0.1:{self.port}")
        run(*self.cli, "put", "/a", "1")
        run(*self.cli, "put", "/b", "2")
        figures = self.metrics()
        self.assertEqual((figures["muster_keys"], figures["muster_ready"]), (2, 1))
        self.assertEqual((figures["muster_batch_changes_sum"], figures["muster_commit_duration_seconds_count"]), (2, 2))
        self.assertGreater(figures["muster_commit_duration_seconds_sum"], 0)

        for command in (["lock", "/l"], ["lock", "/l"], ["watch", "/"]):
            self.start(*self.cli, *command)
        wanted = {"muster_clients": 3, "muster_sessions": 2, "muster_locks_held": 1, "muster_lock_waiters": 1,
                  "muster_watches": 1, "muster_watch_lag_revisions": 0}
        eventually(lambda: wanted.items() <= self.metrics().items(), wanted)
        self.assertEqual(len(agent.output().splitlines()), 1, "the log is quiet when all is well")
        self.assertEqual(agent.stop(), 0)

    def test_the_limits_are_those_that_it_was_given(self):
        self.serving("--metrics", self.port, "--memory", "512MiB", "--max-log-bytes", "2GB", "--max-bytes", "1Mi")
        figures = self.metrics()
        self.assertEqual([figures[f"muster_{name}_bytes"] for name in ("memory_limit", "max_log", "max_stored")],
                         [512 << 20, 2_000_000_000, 1 << 20])
        self.assertEqual(figures["muster_memory_capacity_bytes"], 192 << 20)
        self.assertGreater(figures["muster_memory_resident_bytes"], 1 << 20)

    def test_a_value_counts_towards_memory_and_the_log(self):
        self.serving("--metrics", self.port)
        run(*self.cli, "put", "/a", "x" * 100_000)
        for name in ("muster_memory_used_bytes", "muster_log_bytes"):
            eventually(lambda: 100_000 < self.metrics()[name] < 1_000_000, name)

    def test_the_counters_of_connections_and_transactions_agree_with_the_database(self):
        database = Postgres(self).start()
        self.serving("--metrics", self.port, db=database.url)

        def next_transaction_id():
            return int(run("psql", "-XAt", database.url, "-c", "SELECT pg_snapshot_xmax(pg_current_snapshot())"))

        counted_before, first_id = self.metrics()["muster_database_write_transactions_total"], next_transaction_id()
        for number in range(20):
            run(*self.cli, "put", "/a", number)
        used_ids = next_transaction_id() - first_id
        counted = self.metrics()["muster_database_write_transactions_total"] - counted_before
        self.assertGreaterEqual(counted, 20)
        self.assertLessEqual(used_ids, 2 * counted)

        self.assertEqual(self.metrics()["muster_database_connections_total"], 1)
        run("psql", database.url, "-c", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                                        "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
        eventually(lambda: self.metrics()["muster_database_connections_total"] == 2, "a second connection")

    def test_the_manual_lists_every_metric_and_the_alerts_use_no_other(self):
        # One metric is there only while a risk is accepted.
        database = Postgres(self)
        database.settings += ["-c", "fsync=off"]
        self.serving("--metrics", self.port, "--accept-risk", "fsync", db=database.start().url)
        served = set(re.findall(r"^# TYPE (\w+)", fetch(self.port, "/metrics")[1], re.M))
        self.assertEqual(set(re.findall(r"^\| `(muster_\w+)`", (SOURCE / "docs/deploying.md").read_text(), re.M)), served)
        used = set(re.findall(r"muster_\w+", (SOURCE / "helm/muster/alerts.yaml").read_text()))
        self.assertLessEqual(used, set(self.metrics()))

    def test_an_outage_ends_readiness_but_not_liveness_and_floods_no_log(self):
        database = Postgres(self)
        agent = self.start(*self.command("--metrics", self.port, db=database.url))
        self.wait_for_status("/livez", 200)
        self.assertEqual(fetch(self.port, "/readyz")[0], 503)
        database.start()
        self.wait_for_status("/readyz", 200)

        failures = self.metrics()["muster_database_failures_total"]
        database.stop()
        eventually(lambda: self.metrics()["muster_database_failures_total"] >= failures + 6, "retries")
        self.assertEqual([fetch(self.port, path)[0] for path in ("/livez", "/readyz")], [200, 503])
        self.assertEqual(self.metrics()["muster_ready"], 0)
        self.assertGreater(self.metrics()["muster_heartbeat_age_seconds"], 0)
        self.assertLess(len(agent.output().splitlines()), 6, agent.output())
        database.start()
        self.wait_for_status("/readyz", 200)

    def test_other_requests_are_refused_and_silent_peers_hold_up_nobody(self):
        self.serving("--metrics", self.port)
        self.assertEqual(fetch(self.port, "/")[0], 404)
        self.assertEqual(fetch(self.port, "/metrics", "POST")[0], 405)
        self.assertEqual(fetch(self.port, "/livez", "HEAD"), (200, ""))
        for _ in range(100):
            self.enterContext(socket.create_connection(("127.0.0.1", self.port), source_address=("127.0.0.2", 0)))
        self.assertEqual(fetch(self.port, "/livez")[0], 200)
        run(*self.cli, "put", "/a", "1")

    def test_an_address_that_will_not_do_is_named(self):
        for address in ("localhost", "127.0.0.1:0", "127.0.0.1:65536", "::1:9477", "http://127.0.0.1:9477"):
            self.assertIn("is not an address", run(*self.command("--metrics", address), status=64))
        with socket.create_server(("127.0.0.1", self.port)):
            self.assertIn("already in use", run(*self.command("--metrics", self.port), status=69))


class Logs(AgentCase):
    FORGERY = "x\n2030-01-01T00:00:00.000Z error: forged\r\x1b[2J\u2028\"\\"

    def test_text_from_outside_stays_on_its_line(self):
        agent = self.serving(db=self.sqlite + self.FORGERY + "\udcff")
        (line,) = agent.output().splitlines()
        self.assertRegex(line, r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z info: serving .*forged.* keys$")
        self.assertTrue(line.isprintable(), line)

    def test_json_is_one_object_a_line(self):
        agent = self.serving("--log-format", "json", db=self.sqlite + self.FORGERY + "\udcff")
        (entry,) = map(json.loads, agent.output().splitlines())
        self.assertEqual((list(entry), entry["level"]), (["time", "level", "message"], "info"))
        self.assertIn("forged", entry["message"])

    def test_the_journal_gets_a_priority_in_place_of_a_time(self):
        path = self.scratch / "journal"
        with path.open("w") as journal:
            stream = f"{path.stat().st_dev}:{path.stat().st_ino}"
            self.start(*self.command(), stderr=journal, env={"JOURNAL_STREAM": stream})
        self.assertRegex(eventually(path.read_text, "a line"), "^<6>serving")


class Systemd(AgentCase):
    def activated(self, listener):
        """Starts the agent as systemd does, with the socket as descriptor 3."""
        script = 'exec 3<&0 </dev/null; LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"'
        return self.start("sh", "-c", script, "sh", *self.command(), stdin=listener)

    def test_readiness_waits_for_the_database_and_the_watchdog_does_not(self):
        inbox = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        inbox.bind(str(self.scratch / "notify"))
        inbox.settimeout(TIMEOUT_S)

        def read_until(wanted):
            lines = []
            eventually(lambda: lines.extend(inbox.recv(4096).decode().splitlines()) or any(
                line.startswith(wanted) for line in lines), wanted)
            return lines

        database = Postgres(self)
        agent = self.start(*self.command(db=database.url),
                           env={"NOTIFY_SOCKET": inbox.getsockname(), "WATCHDOG_USEC": "300000"})
        for wanted in ("STATUS=Waiting for the database: ", "WATCHDOG=1", "WATCHDOG=1"):
            self.assertNotIn("READY=1", read_until(wanted))
        database.start()
        read_until("READY=1")
        run(*self.cli, "status", "--ready")
        agent.send_signal(signal.SIGTERM)
        read_until("STOPPING=1")
        self.assertEqual(agent.wait(TIMEOUT_S), 0)

    def test_a_restart_on_an_activated_socket_refuses_nobody_and_loses_no_lock(self):
        listener = self.enterContext(socket.create_server(str(self.socket), family=socket.AF_UNIX))
        self.socket.chmod(0o604)
        inode = self.socket.stat().st_ino
        agent = self.activated(listener)
        holder = self.start(*self.cli, "--session-timeout", "5m", "lock", "/l")
        token = eventually(lambda: re.search(r"^\d+$", holder.output(), re.M), "the lock")[0]
        self.assertEqual(agent.stop(), 0)

        with socket.socket(socket.AF_UNIX) as between:
            between.connect(str(self.socket))
        writer = self.start(*self.cli, "put", "/a", "1", "--if-lock", "/l", "--token", token)
        self.activated(listener)
        self.assertEqual(writer.wait(TIMEOUT_S), 0, writer.output())
        self.assertEqual((self.socket.stat().st_ino, stat.S_IMODE(self.socket.stat().st_mode)), (inode, 0o604))
        holder.stop()
        run(*self.cli, "lock", "-w", "30s", "/l", "--", "true")

    def test_an_activated_tcp_socket_is_refused(self):
        agent = self.activated(self.enterContext(socket.create_server(("127.0.0.1", 0))))
        self.assertEqual(agent.wait(TIMEOUT_S), 64)
        self.assertIn("one listening Unix socket", agent.output())


class Unit(AgentCase):
    """Runs the commands of muster-agent.service as systemd would."""

    def setUp(self):
        super().setUp()
        text = (SOURCE / "packaging/systemd/muster-agent.service").read_text().replace("\\\n", " ")
        self.unit = dict(re.findall(r"^(\w+)=(.*)", text, re.M))

    def execute(self, setting, **env):
        line = self.unit[setting].replace("%t", str(self.scratch)).replace("$$", "$")
        return run(*shlex.split(line), env=env)

    def test_a_start_has_no_deadline(self):
        self.assertEqual(self.unit.get("TimeoutStartSec"), "infinity")

    def test_a_reload_needs_only_a_shell(self):
        agent = self.serving()
        self.assertTrue(self.unit["ExecReload"].startswith("/bin/sh "))
        self.execute("ExecReload", MAINPID=str(agent.pid), PATH="/nowhere")
        agent.wait_for("access rules are in force")

    def test_restarts_back_off_until_the_agent_is_ready_or_is_stopped(self):
        (self.scratch / self.unit["RuntimeDirectory"]).mkdir()
        (self.scratch / "sleep").symlink_to("/bin/echo")

        def pause_after(exit_status):
            self.execute("ExecStopPost", EXIT_STATUS=exit_status)
            return int(self.execute("ExecStartPre", PATH=f"{self.scratch}:{os.environ['PATH']}") or 0)

        self.assertEqual([pause_after("69") for _ in range(7)], [1, 3, 7, 15, 31, 60, 60])
        self.execute("ExecStartPost")
        self.assertEqual(pause_after("KILL"), 1)
        self.assertEqual(pause_after("0"), 0)
        # There is no exit status if the unit is restarted during the pause.
        self.assertEqual([pause_after("69"), pause_after("")], [1, 0])


if __name__ == "__main__":
    unittest.main()
