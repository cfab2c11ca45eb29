"""Sends the same requests to a real ZooKeeper and to Muster, and compares every answer and event.

SEEDS=FIRST-LAST chooses the seeds. With MUSTER_TEST_DB=zookeeper, a second ZooKeeper stands where Muster does, which
checks that the test asks only what has one answer.
"""

import collections
import itertools
import os
import random
import unittest

from tests.zookeeper.comparison import Client, Correspondence
from tests.zookeeper.generator import CONTAINER, EPHEMERAL, OPEN, PERSISTENT, TTL, Generator
from tests.zookeeper.servers import Scope, ZooKeeper, chosen_store, start_servers
from tests.zookeeper.wire import LAYOUTS, Change, Op

CLIENTS = 4
TURNS = 400
SYNC = (Op.sync, "/")


def seeds():
    first, _, last = os.environ.get("SEEDS", "1-8").partition("-")
    return range(int(first), int(last or first) + 1)


class Run:
    """One seed's turns. In each, one client acts, and waits for its replies."""

    def __init__(self, case, seed, subject_ports):
        self.case = case
        self.random = random.Random(seed)
        self.generator = Generator(self.random, f"/seed-{seed}")
        self.subject_ports = subject_ports
        self.names = (f"client{number}" for number in itertools.count())
        self.clients = []

    def connect(self, client, **options):
        ports = (self.case.reference.port, self.random.choice(self.subject_ports))
        return client.connect(ports, read_only_flag=self.random.random() < 0.5, **options)

    def join(self):
        self.clients.append(self.case.new_client(next(self.names)))
        assert self.connect(self.clients[-1])

    def catch_up(self, client):
        """As between ZooKeeper's own servers, a read on one agent sees a write through another only after a sync."""
        if len(self.subject_ports) > 1:
            client.call(SYNC)

    def resume(self, client):
        zxids = [session.zxid for session in client.sessions]
        if self.random.random() < 0.3:
            assert not self.connect(client, wrong_password=True)
        assert self.connect(client)
        self.catch_up(client)
        requests = [session.set_watches(zxid) for session, zxid in zip(client.sessions, zxids)]
        self.case.count([requests[0][0]], *client.exchange([[request] for request in requests]))

    def close(self, client):
        """ZooKeeper deletes a session's nodes in the order of a hash set, so only these events may come in any order."""
        self.clients.remove(client)
        others = [other for other in self.clients if other.connected]
        for each in client, *others:
            each.call(SYNC)
        self.case.count([Op.close], *client.call((Op.close,), ordered_events=False))
        for other in others:
            other.call(SYNC, ordered_events=False)
        assert not self.connect(client)

    def act(self, client):
        self.catch_up(client)
        requests = self.generator.requests(client)
        replies, events = client.call(*requests)
        self.case.count([op for op, *_ in requests], replies, events)
        for (op, *_), reply in zip(requests, replies):
            if op in (Op.create, Op.create2, Op.createTTL) and not reply.error:
                self.generator.learn(reply.fields[0])

    def play(self):
        for _ in range(CLIENTS):
            self.join()
        self.clients[0].call(*self.generator.first_requests())
        for _ in range(TURNS):
            client = self.random.choice(self.clients)
            luck = self.random.random()
            if not client.connected:
                if luck < 0.4:
                    self.resume(client)
            elif luck < 0.02:
                client.drop()
            elif luck < 0.03:
                self.close(client)
                self.join()
            else:
                self.act(client)
        for client in list(self.clients):
            if not client.connected:
                self.resume(client)
            self.close(client)


class Differential(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scope = Scope()
        cls.addClassCleanup(scope.close)
        cls.correspondence = Correspondence()
        cls.reference = ZooKeeper(scope)
        cls.servers = start_servers(scope, chosen_store("sqlite"), agents=2)
        cls.ports = [server.port for server in cls.servers]
        cls.reference.wait()

    def setUp(self):
        self.log = collections.deque(maxlen=int(os.environ.get("LOG_LINES", 20)))
        self.seen = collections.Counter()

    def new_client(self, name):
        client = Client(name, self.correspondence, self.log)
        self.addCleanup(client.drop)
        return client

    def connected_client(self, name, agent, **options):
        client = self.new_client(name)
        self.assertTrue(client.connect((self.reference.port, self.ports[agent]), **options))
        return client

    def count(self, ops, replies, events):
        self.seen.update(op.name for op, reply in zip(ops, replies) if not reply.error)
        self.seen.update(f"error {reply.error}" for reply in replies)
        self.seen.update(f"{event.change.name} event" for event in events)

    def test_random_requests(self):
        """Odd seeds keep to one agent, and even ones move between two."""
        for seed in seeds():
            try:
                Run(self, seed, self.ports[:1] if seed % 2 else self.ports).play()
            except (AssertionError, OSError) as difference:
                lines = "\n".join(f"{line!s:.3000}" for line in [*self.log, *(each.process.output() for each in self.servers)])
                raise AssertionError(f"seed {seed}, after:\n{lines}\n\n{difference}") from None
        if len(seeds()) >= 8:
            wanted = {op.name for op in LAYOUTS if op not in (Op.error, Op.check)}
            wanted |= {f"{change.name} event" for change in Change}
            wanted |= {f"error {-code}" for code in (8, 101, 102, 103, 108, 110, 111, 114, 115, 121)}
            self.assertEqual(wanted - set(self.seen), set(), "the requests never brought these about")

    def test_an_emptied_container_and_an_old_ttl_node_are_swept(self):
        client = self.connected_client("sweeping", 0)
        client.call((Op.create, "/swept", b"", OPEN, PERSISTENT),
                    (Op.createContainer, "/swept/unused", b"", OPEN, CONTAINER),
                    (Op.createContainer, "/swept/box", b"", OPEN, CONTAINER),
                    (Op.create, "/swept/box/child", b"", OPEN, PERSISTENT),
                    (Op.multi, [(Op.createTTL, "/swept/old", b"", OPEN, TTL, 100),
                                (Op.create, "/swept/old/child", b"", OPEN, PERSISTENT)]))
        for path in "/swept/box", "/swept/old":
            client.call((Op.exists, path, True))
            self.connected_client("emptying", -1).call((Op.delete, path + "/child", -1))
            self.assertEqual(client.await_event(), (Change.deleted, 3, path))
            [reply], _ = client.call((Op.getChildren2, "/swept", False))
        self.assertEqual(reply.fields[0], ["unused"])

    def test_a_silent_session_expires_and_cannot_be_resumed(self):
        watcher = self.connected_client("watcher", 0)
        watcher.call((Op.create, "/expiry", b"", OPEN, PERSISTENT), (Op.addWatch, "/expiry/node", 0))
        silent = self.connected_client("silent", -1, timeout_ms=4000)
        silent.call((Op.create, "/expiry/node", b"", OPEN, EPHEMERAL))
        silent.drop()
        self.assertEqual([watcher.await_event().change for _ in range(2)], [Change.created, Change.deleted])
        watcher.call((Op.getChildren2, "/expiry", False))
        self.assertFalse(silent.connect((self.reference.port, self.ports[0])))

    def test_a_resume_closes_the_earlier_connection(self):
        client = self.connected_client("moving", 0)
        client.call((Op.create, "/moved", b"", OPEN, PERSISTENT), (Op.create2, "/moved/node", b"", OPEN, EPHEMERAL))
        for port in self.ports:
            earlier = [session.connection for session in client.sessions]
            self.assertTrue(client.connect((self.reference.port, port)))
            for connection in earlier:
                self.assertIsNone(connection.frame())
                connection.close()
            [reply], _ = client.call((Op.getEphemerals, "/"))
            self.assertEqual(reply.fields, (["/moved/node"],))
        client.call((Op.close,))


if __name__ == "__main__":
    unittest.main()
