"""usage: ./dev compat [SUITE[:FILTER,...]...]

Runs software that was written for ZooKeeper against Muster, in a private network. The suites are kazoo, curator, tooz,
zkcli, clickhouse and examples, and by default all run. A filter chooses tests, as in kazoo:test_lock, examples:go or
curator:TestLeaderLatch#testLostConnection.

MUSTER_TEST_DB is postgres (the default) or mariadb, or zookeeper to see what passes on ZooKeeper itself.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.packaging.harness import SOURCE
from tests.zookeeper.compat.applications import clickhouse, tooz, zkcli
from tests.zookeeper.compat.curator import curator
from tests.zookeeper.compat.examples import examples
from tests.zookeeper.servers import PRIVATE_NETWORK, Scope, chosen_store, enter_private_network

WORK = SOURCE / "build/compat"


def kazoo(_scope, _store, _work, filters):
    done = subprocess.run([sys.executable, "-m", "tests.zookeeper.kazoo_test", "-k", " or ".join(filters)],
                          stdout=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 0, done.stdout
    return done.stdout.splitlines()[-1]


SUITES = {suite.__name__: suite for suite in (zkcli, tooz, clickhouse, examples, kazoo, curator)}


def main():
    chosen = [word.partition(":") for word in sys.argv[1:] or SUITES]
    if any(name not in SUITES for name, _, _ in chosen):
        print(__doc__, end="", file=sys.stderr)
        return 0 if sys.argv[1:] in (["-h"], ["--help"]) else 64
    if PRIVATE_NETWORK not in os.environ:
        subprocess.run([Path(__file__).with_name("fetch"), WORK], check=True)
    enter_private_network()
    status = 0
    for name, _, filters in chosen:
        try:
            with Scope() as scope:
                result = SUITES[name](scope, chosen_store("postgres"), WORK, filters.split(",") if filters else [])
        except (AssertionError, OSError, subprocess.SubprocessError) as failure:
            result, status = f"FAILED: {failure}", 1
        print(f"{name}: {result}", flush=True)
    return status


sys.exit(main())
