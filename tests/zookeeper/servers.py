"""A real ZooKeeper, and Muster's agents on each database. MUSTER_TEST_DB chooses; `zookeeper` there means no Muster."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from tests.packaging.harness import SOURCE, Postgres, Process, eventually, four_letter_word, free_port, run

BUILD = Path(os.environ.get("MUSTER_BUILD_DIR") or SOURCE / "build/dev")
PROGRAMS = Path(os.environ.get("MUSTER_TEST_BIN") or BUILD / "bin")
SWEEP_MS = 200
PRIVATE_NETWORK = "IN_PRIVATE_NETWORK"
# These runs are short, so a JVM's optimising compiler and parallel collector cost more than they give.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]


def class_path(*jars):
    return ":".join(f"/usr/share/java/{jar}.jar" for jar in jars)


def chosen_store(default):
    return os.environ.get("MUSTER_TEST_DB") or default


def enter_private_network():
    """Starts this program again where there is only a loopback of its own, so that outside code can dial nobody."""
    if PRIVATE_NETWORK in os.environ:
        return
    os.environ[PRIVATE_NETWORK] = "yes"
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    os.execvp("unshare", ["unshare", "--net", *as_user, "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                          sys.executable, *sys.orig_argv[1:]])


class Scope(contextlib.ExitStack):
    """A scratch folder, and the processes that end with it. It can stand where the harness takes a test case."""

    def __init__(self):
        super().__init__()
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="muster-")))
        self.scratch.chmod(0o755)
        self.addCleanup = self.callback

    def start(self, *command, **options):
        process = Process(*command, **options)
        self.callback(process.close)
        return process


class ZooKeeper:
    def __init__(self, scope):
        self.port = free_port()
        settings = scope.scratch / f"zookeeper-{self.port}.cfg"
        settings.write_text(f"tickTime=500\nmaxSessionTimeout=40000\ndataDir={settings.with_suffix('')}\n"
                            f"clientPortAddress=127.0.0.1\nclientPort={self.port}\nmaxClientCnxns=0\nforceSync=no\n"
                            "preAllocSize=1024\nadmin.enableServer=false\n4lw.commands.whitelist=*\n")
        self.process = scope.start(*JAVA, "-cp", class_path("zookeeper", "slf4j-nop"),
                                   "-Dzookeeper.extendedTypesEnabled=true", f"-Dznode.container.checkIntervalMs={SWEEP_MS}",
                                   "org.apache.zookeeper.server.ZooKeeperServerMain", settings)

    def wait(self):
        def serves():
            assert self.process.poll() is None, f"ZooKeeper did not start:\n{self.process.output()}"
            return four_letter_word(self.port, "srvr").startswith("Zookeeper version")

        eventually(serves, "ZooKeeper")
        return self


class Agent:
    """It keeps its port and its socket across restarts."""

    def __init__(self, scope, url):
        self.scope = scope
        self.url = url
        self.port = free_port()
        self.socket = scope.scratch / f"agent-{self.port}.sock"
        self.process = None

    def start(self):
        self.process = self.scope.start(PROGRAMS / "muster-agent", "--db", self.url, "--socket", self.socket,
                                        "--zookeeper", self.port, "--zookeeper-container-delay", f"{SWEEP_MS}ms")

        def serves():
            assert self.process.poll() is None, f"the agent did not start:\n{self.process.output()}"
            return four_letter_word(self.port, "isro") == "rw"

        eventually(serves, "the agent")
        return self


def start_mariadb(scope):
    home, port = scope.scratch / "mariadb", free_port()
    home.mkdir()
    options = ["--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}", "--skip-name-resolve"]
    options += ["--user=root"] if os.geteuid() == 0 else []
    no_flushes = {"LD_PRELOAD": "libeatmydata.so", "PATH": os.environ["PATH"] + ":/usr/sbin"}
    run("mariadb-install-db", *options, "--skip-test-db", env=no_flushes)
    (home / "init.sql").write_text("CREATE DATABASE muster;\nCREATE USER muster@'127.0.0.1';\n"
                                   "GRANT ALL ON *.* TO muster@'127.0.0.1';\n")
    scope.start("mariadbd", *options, f"--socket={home}/socket", "--bind-address=127.0.0.1", f"--port={port}",
                "--sync-binlog=1", f"--init-file={home}/init.sql", env=no_flushes).wait_for("ready for connections")
    return f"mysql://muster@127.0.0.1:{port}/muster"


def start_database(scope, store):
    """Gives its URL."""
    if store == "sqlite":
        return f"sqlite:{scope.scratch}/muster.db"
    if store == "postgres":
        return Postgres(scope).start().url
    assert store == "mariadb", f"MUSTER_TEST_DB must be sqlite, postgres, mariadb or zookeeper, not {store}"
    return start_mariadb(scope)


def start_servers(scope, store, agents):
    """Gives servers that share one tree: only one of them for SQLite and for ZooKeeper."""
    if store == "zookeeper":
        return [ZooKeeper(scope).wait()]
    url = start_database(scope, store)
    return [Agent(scope, url).start() for _ in range(1 if store == "sqlite" else agents)]
