"""Lints, builds and runs the examples in libclient/examples/zookeeper."""

import concurrent.futures
import signal

from tests.packaging.harness import SOURCE, TIMEOUT_S, eventually, run
from tests.zookeeper.servers import JAVA, class_path, start_servers
from tests.zookeeper.wire import Connection, Op

EXAMPLES = SOURCE / "libclient/examples/zookeeper"


# Each of these gives the commands of the lock and of the election.
def java(scope, _work):
    jars = class_path("curator-client", "curator-framework", "curator-recipes", "zookeeper", "slf4j-api", "slf4j-nop", "guava")
    # The two that are off are about Debian's jars.
    run("javac", "-Xlint:all,-path,-classfile", "-Werror", "-cp", jars, "-d", scope.scratch, *EXAMPLES.glob("java/*.java"))
    return [[*JAVA, "-cp", f"{scope.scratch}:{jars}", name] for name in ("Lock", "Election")]


def go(scope, work):
    debian = {"cwd": EXAMPLES / "go", "env": {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": f"{work}/go"}}
    assert not run("gofmt", "-l", ".", **debian), "gofmt would change the examples"
    run("go", "vet", "./...", **debian)
    run("go", "build", "-o", scope.scratch, "./...", **debian)
    return [[scope.scratch / name] for name in ("lock", "election")]


def node(_scope, work):
    run("node_modules/.bin/eslint", ".", cwd=work / "node")
    return [["node", work / "node" / name] for name in ("lock.js", "election.js")]


def check_lock(scope, command, addresses):
    shared = scope.scratch / "lock-output"
    shared.write_text("")
    with shared.open("ab") as output:
        contenders = [scope.start(*command, addresses[index % len(addresses)], stdout=output) for index in range(4)]
    for contender in contenders:
        assert contender.wait(TIMEOUT_S) == 0, f"{command} failed:\n{contender.output()}"
    assert shared.read_text() == "working\ndone\n" * 4, f"the holders overlapped:\n{shared.read_text()}"


def count_children(port, path):
    connection = Connection(port)
    connection.greet(10_000)
    connection.send([(Op.getAllChildrenNumber, path), (Op.close,)])
    reply = connection.receive()
    connection.close()
    return 0 if reply.error else reply.fields[0]


def check_election(scope, command, servers, path):
    first = scope.start(*command, f"127.0.0.1:{servers[0].port}")
    first.wait_for("leading")
    second = scope.start(*command, f"127.0.0.1:{servers[-1].port}")
    eventually(lambda: count_children(servers[0].port, path) == 2, "the second candidate")
    assert "leading" not in second.output(), "both lead"
    first.stop(signal.SIGKILL)
    second.wait_for("leading")
    return second


def examples(scope, store, work, filters):
    """A filter is a language."""
    servers = start_servers(scope, store, agents=2)
    languages = {each.__name__: each(scope, work) for each in (java, go, node) if each.__name__ in filters or not filters}
    assert languages, "the languages are java, go and node"
    for lock, _ in languages.values():
        check_lock(scope, lock, [f"127.0.0.1:{server.port}" for server in servers])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        leaders = list(pool.map(lambda name: check_election(scope, languages[name][1], servers, f"/examples/{name}/leader"),
                                languages))
    servers[-1].process.send_signal(signal.SIGSTOP)
    for leader in leaders:
        eventually(lambda: "no longer leading" in leader.output() or leader.poll() == 1, "a leader to notice its frozen server")
    return f"a lock and an election in {', '.join(languages)}"
