"""Programs that were written for ZooKeeper, run as their users run them."""

import importlib.util
import sys
import urllib.parse
from pathlib import Path

from tests.packaging.harness import TIMEOUT_S, eventually, fetch, free_port, run
from tests.zookeeper.servers import JAVA, class_path, start_servers


def tooz(scope, store, _work, filters):
    """OpenStack's coordination library has its tests in its package. Filters go to pytest's -k."""
    [server] = start_servers(scope, store, agents=1)
    tests = Path(importlib.util.find_spec("tooz").origin).parent / "tests"
    # The test that is left out dials a port of its own.
    wanted = f"({' or '.join(filters) or 'test_'}) and not test_connection_error_bad_host"
    output = run(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-warnings", "-k", wanted,
                 f"{tests}/test_coordination.py::TestAPI", f"{tests}/test_partitioner.py::TestPartitioner",
                 env={"TOOZ_TEST_URL": f"kazoo://127.0.0.1:{server.port}?timeout=5"}, cwd=scope.scratch)
    return output.splitlines()[-1]


# Each command, and a line that it prints.
SHELL_SESSION = [
    ("create /app settings", "Created /app"),
    ("create -s /app/item- first", "Created /app/item-0000000000"),
    ("create -e /app/here", "Created /app/here"),
    ("create -c /app/box", "Created /app/box"),
    ("create -t 600000 /app/brief", "Created /app/brief"),
    ("create /app/here/child", "Ephemerals cannot have children: /app/here/child"),
    ("ls /app", "[box, brief, here, item-0000000000]"),
    ("ls -R /app", "/app/item-0000000000"),
    ("get -w /app", "settings"),
    ("set /app changed", "WatchedEvent state:SyncConnected type:NodeDataChanged path:/app"),
    ("set -v 7 /app late", "version No is not valid : /app"),
    ("stat /app", "dataVersion = 1"),
    ("addWatch /app", None),
    ("delete /app/box", "WatchedEvent state:SyncConnected type:NodeDeleted path:/app/box"),
    ("removewatches /app -a", None),
    ("getAllChildrenNumber /app", "3"),
    ("getEphemerals /app", "[/app/here]"),
    ("create /private text digest:owner:unknown:cdrwa", "Created /private"),
    ("get /private", "Insufficient permission : /private"),
    ("addauth digest user:secret", None),
    ("whoami", "digest: user"),
    ("setAcl /app auth::cdrwa", None),
    ("getAcl /app", "'digest,'user:5w9W4eL3797Y4Wq8AcKUPPk8ha4="),
    ("sync /app", "Sync is OK"),
    ("delete /app", "Node not empty: /app"),
    ("deleteall /app", None),
    ("ls /", "[private, zookeeper]"),
]


def zkcli(scope, store, _work, _filters):
    [server] = start_servers(scope, store, agents=1)
    script = scope.scratch / "commands"
    script.write_text("".join(f"{command}\n" for command, _ in SHELL_SESSION) + "quit\n")
    with script.open() as commands:
        shell = scope.start(*JAVA, "-cp", class_path("zookeeper", "slf4j-nop", "commons-cli"),
                            "org.apache.zookeeper.ZooKeeperMain", "-server", f"127.0.0.1:{server.port}", stdin=commands)
    shell.wait(TIMEOUT_S)
    for command, line in SHELL_SESSION:
        assert line in (None, *shell.output().splitlines()), f"`{command}` did not print `{line}`:\n{shell.output()}"
    return f"{len(SHELL_SESSION)} commands"


class ClickHouse:
    def __init__(self, scope, name, zookeeper_port):
        self.scope = scope
        self.port = free_port()
        home = scope.scratch / name
        home.mkdir()
        self.settings = home / "config.xml"
        self.settings.write_text(f"""<yandex>
            <logger><level>warning</level><console>1</console></logger>
            <listen_host>127.0.0.1</listen_host><http_port>{self.port}</http_port><tcp_port>{free_port()}</tcp_port>
            <interserver_http_host>127.0.0.1</interserver_http_host>
            <interserver_http_port>{free_port()}</interserver_http_port>
            <path>{home}/</path><mark_cache_size>100000000</mark_cache_size><timezone>UTC</timezone>
            <profiles><default/></profiles><quotas><default/></quotas>
            <users><default>
              <password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
            </default></users>
            <macros><replica>{name}</replica></macros>
            <zookeeper><node><host>127.0.0.1</host><port>{zookeeper_port}</port></node></zookeeper>
            </yandex>""")
        self.start()

    def start(self):
        self.process = self.scope.start("/usr/sbin/clickhouse-server", f"--config-file={self.settings}",
                                        cwd=self.settings.parent)
        eventually(lambda: fetch(self.port, "/ping")[0] == 200 or self.process.poll() is not None, "ClickHouse")
        assert self.process.poll() is None, f"ClickHouse did not start:\n{self.process.output()}"

    def sql(self, statement):
        status, answer = fetch(self.port, "/?query=" + urllib.parse.quote(statement), method="POST")
        assert status == 200, f"{statement}: {answer}"
        return answer.strip()

    def await_answer(self, statement, answer):
        try:
            eventually(lambda: self.sql(statement) == answer, f"{statement} to give {answer}")
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.process.output()[-3000:]}") from None


def clickhouse(scope, store, _work, _filters):
    """Two replicas of a table, each through an agent of its own."""
    servers = start_servers(scope, store, agents=2)
    first, second = replicas = ClickHouse(scope, "first", servers[0].port), ClickHouse(scope, "second", servers[-1].port)

    def await_rows(count, total):
        for replica in replicas:
            replica.await_answer("SELECT count(), sum(n) FROM numbers", f"{count}\t{total}")

    for replica in replicas:
        replica.sql("CREATE TABLE numbers (n UInt64) ENGINE ReplicatedMergeTree('/tables/numbers', '{replica}') ORDER BY n")
    for n in range(1, 21):
        replicas[n % 2].sql(f"INSERT INTO numbers SELECT toUInt64({n})")
    await_rows(20, 210)
    # The replicas recognise a block that they already have by a multi that fails.
    first.sql("INSERT INTO numbers SELECT toUInt64(1)")
    first.sql("ALTER TABLE numbers DELETE WHERE n > 10")
    await_rows(10, 55)
    first.sql("OPTIMIZE TABLE numbers FINAL")
    second.await_answer("SELECT count() FROM system.parts WHERE table = 'numbers' AND active", "1")

    first.process.stop()
    second.await_answer("SELECT is_leader, active_replicas FROM system.replicas", "1\t1")
    second.sql("INSERT INTO numbers SELECT toUInt64(100)")
    first.start()
    await_rows(11, 155)
    for replica in replicas:
        replica.sql("DROP TABLE numbers")
    second.await_answer("SELECT count() FROM system.zookeeper WHERE path = '/tables'", "0")
    return "inserts, a repeated block, a mutation, a merge, a change of leader and a drop reached both replicas"
