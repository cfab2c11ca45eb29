"""Checks the agent at $MUSTER_SOCKET against docs/protocol.md, with a client that shares no code with it."""
# mypy: allow-untyped-defs, allow-untyped-calls

import os
import socket
import unittest

import msgpack
from protocol_client import Client, Refused


class Conformance(unittest.TestCase):
    def setUp(self):
        self.root = "/" + self.id().rsplit(".", 1)[1]
        self.client = self.connect()

    def connect(self, **arguments):
        client = Client("conformance", **arguments)
        self.addCleanup(client.close)
        return client

    def refusal(self, method, client=None, **params):
        with self.assertRaises(Refused) as caught:
            (client or self.client).call(method, **params)
        self.assertTrue(str(caught.exception))
        return caught.exception.code

    def next(self, wanted, client=None):
        while True:
            method, params = (client or self.client).notification()
            if method == wanted:
                return params

    def events(self, count):
        events = [self.next("event") for _ in range(count)]
        return [(event["type"], (event.get("entry") or {}).get("value")) for event in events]

    def test_hello_agrees_a_version_and_opens_a_session(self):
        hello = self.client.call("hello", version=99, session_timeout_ms=7000)
        self.assertEqual((hello["version"], hello["session_timeout_ms"]), (1, 7000))
        self.assertNotIn(hello["session"], (0, self.client.hello["session"]))
        self.assertIsInstance(hello["secret"], bytes)

    def test_ping_gives_a_lease_no_longer_than_the_timeout(self):
        pong = self.client.call("ping")
        self.assertTrue(pong["in_touch"])
        self.assertTrue(0 < pong["lease_ms"] <= 30000)
        self.assertEqual(pong["registry"], self.client.call("status")["registry"])

    def test_an_entry_has_its_value_as_bin_and_its_author(self):
        revision = self.client.call("put", key=self.root, value="text")["revision"]
        entry = self.client.call("get", key=self.root)["entry"]
        self.assertEqual((entry["key"], entry["value"], entry["revision"]), (self.root, b"text", revision))
        author = entry["author"]
        self.assertEqual((author["name"], author["uid"], author["pid"]), ("conformance", os.getuid(), os.getpid()))
        self.assertFalse(self.client.call("get", key=self.root, keys_only=True, cached=True)["entry"].get("value"))
        self.assertEqual(self.client.call("delete", key=self.root)["deleted"], 1)
        self.assertIsNone(self.client.call("get", key=self.root).get("entry"))

    def test_unknown_and_nil_fields_are_ignored(self):
        self.client.call("put", key=self.root, value=None, ephemeral=None, later={"a": [1, 2.5]})
        self.assertEqual(self.client.call("get", key=self.root)["entry"]["value"], b"")

    def test_a_strict_request_is_carried_out_only_if_every_field_is_known(self):
        self.assertEqual(self.refusal("put!", key=self.root, later=1), "unsupported")
        self.assertEqual(self.refusal("txn!", then=[{"op": "put", "key": self.root, "later": 1}]), "unsupported")
        self.assertIsNone(self.client.call("get", key=self.root).get("entry"))
        self.client.call("put!", key=self.root, value="known", later=None)
        self.assertEqual(self.client.call("get", key=self.root)["entry"]["value"], b"known")

    def test_a_field_that_changes_the_meaning_needs_a_strict_request(self):
        self.assertEqual(self.refusal("put", key=self.root, ttl_ms=60000), "invalid")
        self.assertEqual(self.refusal("lock", handle=1, key=self.root, shared=True), "invalid")
        self.client.call("put!", key=self.root, value="1", ttl_ms=60000)
        self.assertEqual(self.client.call("add", key=self.root, amount=2)["number"], 3)
        self.assertEqual(self.client.call("get", key=self.root)["entry"]["ttl_ms"], 60000)

    def test_errors_have_their_codes(self):
        self.assertEqual(self.refusal("no_such_method"), "unsupported")
        self.assertEqual(self.refusal("get", key="/a/../b"), "invalid")
        self.assertEqual(self.refusal("get", key=7), "invalid")
        self.assertEqual(self.refusal("get", key="/" + "k" * 1024), "limit")
        self.assertEqual(self.refusal("put", key=self.root, value=bytes(2**20 + 1)), "limit")
        self.assertEqual(self.refusal("txn", then=[{"op": "get", "key": "/a"}] * 1001), "limit")
        exists = {"if": [{"test": "exists", "key": self.root}]}
        self.assertEqual(self.refusal("put", key=self.root, **exists), "condition")
        self.assertEqual(self.refusal("delete", key="/", recursive=True), "invalid")
        self.assertEqual(self.refusal("evict", session=12345), "not_found")

    def test_pipelined_requests_take_effect_in_order(self):
        gets = []
        for value in (b"1", b"2", b"3"):
            self.client.send("put", key=self.root, value=value)
            gets.append(self.client.send("get", key=self.root))
        self.assertEqual([self.client.reply(get)["entry"]["value"] for get in gets], [b"1", b"2", b"3"])

    def test_a_step_sees_those_before_it(self):
        steps = [{"op": "put", "key": self.root, "value": b"v"}, {"op": "get", "key": self.root}]
        result = self.client.call("txn", **{"if": [{"test": "exists", "key": self.root}], "else": steps})
        self.assertFalse(result["succeeded"])
        self.assertEqual(result["results"][1]["entry"]["value"], b"v")

    def test_pages_come_from_one_revision(self):
        keys = [f"{self.root}/{number:02}" for number in range(12)]
        for key in keys:
            self.client.call("put", key=key, value=bytes(500_000))
        page = self.client.call("list", path=self.root)
        self.assertTrue(page["cursor"])
        self.client.call("delete", key=self.root, recursive=True)
        listed = [entry["key"] for entry in page["entries"]]
        while page["cursor"]:
            page = self.client.call("more", cursor=page["cursor"])
            listed += [entry["key"] for entry in page["entries"]]
        self.assertEqual(listed, keys)

    def test_a_watch_gives_a_snapshot_and_then_each_change(self):
        self.client.call("put", key=f"{self.root}/a", value=b"1")
        self.client.call("watch", watch=1, path=self.root, snapshot=True)
        self.client.call("put", key=f"{self.root}/a", value=b"2")
        self.client.call("delete", key=f"{self.root}/a")
        self.assertEqual(self.events(4), [("snapshot", b"1"), ("synced", None), ("update", b"2"), ("delete", b"2")])

    def test_a_watch_can_start_in_the_past_or_with_a_reset(self):
        first = self.client.call("put", key=self.root, value=b"1")["revision"]
        self.client.call("put", key=self.root, value=b"2")
        self.client.call("watch", watch=1, path=self.root, history=True, **{"from": first})
        self.assertEqual(self.events(3), [("add", b"1"), ("update", b"2"), ("end", None)])
        self.client.call("watch", watch=2, path=self.root, reset=True)
        self.assertEqual(self.events(3), [("reset", None), ("snapshot", b"2"), ("synced", None)])

    def test_a_lock_passes_to_the_next_in_line(self):
        other = self.connect()
        first = self.client.lock(1, self.root, value=b"first")
        self.assertEqual(self.client.lock(1, self.root, value=b"first"), first)
        self.assertEqual(self.refusal("lock", other, handle=1, key=self.root, wait_ms=0), "busy")
        waiting = other.send("lock", handle=2, key=self.root, value=b"second")
        self.assertEqual(other.call("leader", key=self.root, follow=1)["leader"]["value"], b"first")
        self.client.call("unlock", handle=1)
        self.assertGreater(other.reply(waiting)["token"], first)
        self.assertEqual(self.next("leader", other)["leader"]["value"], b"second")

    def test_unlock_ends_a_wait(self):
        self.client.lock(1, self.root)
        waiting = self.client.send("lock", handle=2, key=self.root)
        self.client.call("unlock", handle=2)
        with self.assertRaises(Refused) as caught:
            self.client.reply(waiting)
        self.assertEqual(caught.exception.code, "cancelled")
        self.assertEqual([place["held"] for place in self.client.call("locks", path=self.root)["locks"]], [True])

    def test_closing_the_socket_ends_the_session(self):
        other = self.connect()
        other.call("put", key=self.root, value=b"last", ephemeral=True)
        self.client.call("watch", watch=1, path=self.root, exact=True)
        other.close()
        self.assertEqual(self.events(1), [("delete", b"last")])

    def test_a_resume_keeps_only_the_locks_that_it_lists(self):
        self.client.lock(1, f"{self.root}/kept")
        self.client.lock(2, f"{self.root}/dropped")
        old = self.client.hello
        resume = {"session": old["session"], "secret": old["secret"], "owns": True, "locks": [1]}
        hello = self.client.call("hello", version=1, resume=resume)
        self.assertEqual((hello["resumed"], hello["session"], hello["locks"]), (True, old["session"], [1]))
        locks = self.client.call("locks", path=self.root)["locks"]
        self.assertEqual([place["key"] for place in locks], [f"{self.root}/kept"])

    def test_an_evicted_session_hears_ended(self):
        victim = self.connect()
        victim.call("put", key=self.root, ephemeral=True)
        self.client.call("evict", session=victim.hello["session"])
        self.assertEqual(self.next("ended", victim)["session"], victim.hello["session"])
        self.assertEqual(self.refusal("put", victim, key=self.root, ephemeral=True), "session_ended")

    def test_nonsense_gets_goodbye_and_harms_nobody_else(self):
        with socket.socket(socket.AF_UNIX) as raw:
            raw.connect(os.environ["MUSTER_SOCKET"])
            raw.sendall(b"\xc1")
            self.assertEqual(next(msgpack.Unpacker(raw.makefile("rb", 0)))[:2], [2, "goodbye"])
        self.assertTrue(self.client.call("status")["ready"])


if __name__ == "__main__":
    unittest.main()
