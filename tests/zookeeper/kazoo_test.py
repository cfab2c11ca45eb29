"""Runs the test suite that Debian installs with kazoo, on three agents that share a database.

Arguments go to pytest, as in -k test_lock. With MUSTER_TEST_DB=zookeeper, kazoo starts three ZooKeepers itself.
"""

import logging
import os
import signal
import sys
from pathlib import Path

import kazoo.testing.harness
import pytest

from tests.packaging.harness import TIMEOUT_S
from tests.zookeeper.servers import JAVA, Scope, chosen_store, class_path, enter_private_network, start_servers

LEFT_OUT = [
    # Muster has no SASL, no reconfig, and no quorum whose loss would leave a server read-only.
    "test_sasl.py", "TestReconfig", "TestReadOnlyMode",
    # These dial a port or look up a name of their own.
    "test_connection_timeout", "test_invalid_hostname", "test_slow_connect", "test_negative_timeout", "test_zero_timeout",
]


class Member:
    """An agent, as kazoo's tests expect a server of the cluster to be."""

    def __init__(self, agent):
        self.agent = agent
        self.address = f"127.0.0.1:{agent.port}"

    @property
    def running(self):
        return self.agent.process.poll() is None

    def run(self):
        if not self.running:
            self.agent.start()

    def stop(self):
        self.agent.process.stop()


class Cluster(list):
    def start(self):
        for member in self:
            member.run()


class Plugin:
    @staticmethod
    def pytest_collection_modifyitems(config, items):
        unwanted = [item for item in items if {node.name for node in item.listchain()} & set(LEFT_OUT)
                    or item.path.name in LEFT_OUT]
        items[:] = [item for item in items if item not in unwanted]
        config.hook.pytest_deselected(items=unwanted)

    @staticmethod
    def pytest_runtest_setup():
        """Many of the tests wait with no timeout."""
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it did not end"))
        signal.alarm(TIMEOUT_S)


def delay_expiries():
    """test_handle_session_loss starts to wait for an event only after it has asked for the expiry that sets and clears it.
    With no delay it hangs in about one run of fifty on a busy machine, on ZooKeeper too."""
    expire = kazoo.testing.harness.KazooTestHarness.expire_session

    def delayed(case, make_event):
        if case.id().endswith("test_handle_session_loss"):
            case.client.handler.sleep_func(1)
        expire(case, make_event)

    kazoo.testing.harness.KazooTestHarness.expire_session = delayed


def main():
    enter_private_network()
    # The tests leave clients running, which would fill the screen as their servers stop.
    logging.getLogger().addHandler(logging.NullHandler())
    delay_expiries()
    store = chosen_store("postgres")
    with Scope() as scope:
        if store == "zookeeper":
            os.environ.update(ZOOKEEPER_VERSION="3.8.0", ZOOKEEPER_CLASSPATH=class_path("zookeeper", "slf4j-nop"),
                              JAVA_TOOL_OPTIONS=" ".join(JAVA[1:]))
        else:
            cluster = Cluster(map(Member, start_servers(scope, store, agents=3)))
            kazoo.testing.harness.get_global_cluster = lambda: cluster
        tests = Path(kazoo.__file__).parent / "tests"
        options = ["-q", "-p", "no:cacheprovider", "--disable-warnings", "--tb=short", "--show-capture=no"]
        return pytest.main([*options, f"--rootdir={tests}", str(tests), *sys.argv[1:]], plugins=[Plugin])


if __name__ == "__main__":
    sys.exit(main())
