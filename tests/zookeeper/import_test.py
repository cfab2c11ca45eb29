"""`muster-agent import-zookeeper`, from a real ZooKeeper."""

import base64
import hashlib
import unittest

from tests.packaging.harness import free_port, run
from tests.zookeeper.servers import PROGRAMS, Agent, Scope, ZooKeeper, chosen_store, start_database
from tests.zookeeper.wire import Connection, Op

OPEN = [(31, "world", "anyone")]
LOGIN = "ann:secret"
DIGEST = "ann:" + base64.b64encode(hashlib.sha1(LOGIN.encode()).digest()).decode()
EPHEMERAL, SEQUENTIAL = 1, 2


class Client(Connection):
    def __init__(self, scope, port):
        super().__init__(port)
        scope.callback(self.close)
        self.greet(40000)
        self.call(Op.auth, 0, "digest", LOGIN.encode())

    def call(self, *request):
        self.send([request])
        reply = self.receive()
        assert reply.error == 0, f"{request} gave {reply.error}"
        return reply.fields

    def create(self, path, data=b"", acl=OPEN, flags=0):
        return self.call(Op.create, path, data, acl, flags)[0]

    def tree(self, path):
        """All that an import keeps of each persistent node."""
        data, stat = self.call(Op.getData, path, False)
        if stat.owner or path == "/zookeeper":
            return {}
        creates = (stat.cversion + stat.children) // 2
        nodes = {path: (data, self.call(Op.getACL, path)[0], stat.version, stat.aversion, creates)}
        for name in self.call(Op.getChildren, path, False)[0]:
            nodes |= self.tree(f"{path.rstrip('/')}/{name}")
        return nodes


class Import(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scope = cls.enterClassContext(Scope())
        cls.source = ZooKeeper(cls.scope).wait()
        old = cls.old = Client(cls.scope, cls.source.port)
        old.call(Op.setData, "/", b"top", -1)
        old.create("/app", None)
        old.create("/app/née", bytes(range(256)) * 4000)
        old.call(Op.setData, "/app/née", bytes(range(256)) * 4001, 0)
        old.create("/app/queue")
        old.call(Op.multi, [(Op.create, "/app/queue/item-", b"x", OPEN, SEQUENTIAL)] * 700)
        old.call(Op.delete, "/app/queue/item-0000000699", -1)
        old.create("/app/lock")
        old.create("/app/lock/holder-", flags=EPHEMERAL | SEQUENTIAL)
        old.create("/nested")
        old.create("/nested/zookeeper")
        old.create("/private", b"hush")
        old.call(Op.setACL, "/private", [(31, "digest", DIGEST), (1, "ip", "127.0.0.0/8")], 0)

    def setUp(self):
        scope = self.enterContext(Scope())
        self.url = start_database(scope, chosen_store("sqlite"))
        self.new = Client(scope, Agent(scope, self.url).start().port)

    def copy(self, servers, status=0, logins=LOGIN):
        said = run(PROGRAMS / "muster-agent", "import-zookeeper", servers, "--db", self.url, status=status,
                   env={"ZOOKEEPER_LOGINS": logins})
        self.new.call(Op.sync, "/")
        return said

    def test_nodes_keep_their_data_versions_acls_and_sequence_numbers(self):
        last_zxid = self.old.call(Op.exists, "/app/lock", False)[0].pzxid
        self.assertRegex(self.copy(f"127.0.0.1:{free_port()},127.0.0.1:{self.source.port}"), "707 nodes .* 1 ephemeral")
        self.assertEqual(self.new.tree("/"), self.old.tree("/"))
        self.assertEqual(self.new.create("/app/queue/item-", flags=SEQUENTIAL), "/app/queue/item-0000000700")
        self.assertEqual(self.new.create("/app/lock/holder-", flags=SEQUENTIAL), "/app/lock/holder-0000000001")
        self.assertGreater(self.new.call(Op.exists, "/", False)[0].mzxid, last_zxid)

    def test_a_chroot_becomes_the_root(self):
        self.copy(f"127.0.0.1:{self.source.port}/app/")
        self.assertEqual(self.new.call(Op.getChildren, "/", False)[0], ["lock", "née", "queue", "zookeeper"])

    def test_a_zookeeper_that_was_never_used_starts_its_sequence_at_zero(self):
        self.copy(f"127.0.0.1:{ZooKeeper(self.scope).wait().port}")
        self.assertEqual(self.new.create("/first-", flags=SEQUENTIAL), "/first-0000000000")

    def test_nothing_is_copied_unless_all_can_be(self):
        servers = f"127.0.0.1:{self.source.port}"
        self.assertIn("the ACL of '/private'", self.copy(servers, status=64, logins=""))
        self.assertIn("has no node '/absent'", self.copy(f"{servers}/absent", status=64))
        self.assertIn("refused", self.copy(f"127.0.0.1:{free_port()}", status=69))
        self.assertIn("'/zookeeper' exists here already", self.copy(f"{servers}/nested", status=64))
        self.new.create("/private")
        self.assertIn("'/private' exists here already", self.copy(servers, status=64))
        self.assertEqual(list(self.new.tree("/")), ["/", "/private"])


if __name__ == "__main__":
    unittest.main()
