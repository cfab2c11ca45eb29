"""Random requests, over a tree that is small enough for them to meet.

They keep clear of what has no single right answer:

- Nothing becomes due for sweeping, since each server sweeps when it likes.
- ZooKeeper 3.8 keeps one kind of watch for each path and connection, so that a later watch silently replaces an earlier
  one. No watch is set where the client has had a persistent one, and no recursive one where it has watched children.
- Its checkWatches also finds other connections' watches, so it is asked only where those cannot change the answer.
- In a multi, it drops the TTL of a create whose mode has none, and throws an exception if one that needs a TTL has
  none. Muster refuses both as bad arguments, as ZooKeeper does outside a multi, and only there are they sent.
- It checks a write against an ACL that an earlier setACL may or may not have replaced yet, and answers auth out of
  turn. Neither is sent in a burst.
"""

import base64
import functools
import hashlib

from tests.zookeeper.wire import Op

READ, WRITE, CREATE, DELETE, ADMIN, ALL = 1, 2, 4, 8, 16, 31
PERSISTENT, EPHEMERAL, SEQUENTIAL, EPHEMERAL_SEQUENTIAL, CONTAINER, TTL, TTL_SEQUENTIAL = range(7)
CHILD_WATCHES, DATA_WATCHES, ANY_WATCHES = 1, 2, 3
ANY_VERSION = -1
DAY_MS = 86_400_000

LOGINS = [b"reader:one", b"writer:two", b"writer:other", b"no-password"]
OPEN = [(ALL, "world", "anyone")]


def digest(login):
    return login.split(b":")[0].decode() + ":" + base64.b64encode(hashlib.sha1(login).digest()).decode()


IDENTITIES = [("world", "anyone"), ("auth", ""), ("ip", "127.0.0.1"), ("ip", "127.0.0.0/8"),
              ("ip", "192.0.2.0/24"), ("ip", "127.0.0.2"), ("ip", "192.0.2.1/0"),
              *(("digest", digest(login)) for login in LOGINS)]
BAD_IDENTITIES = [("world", "someone"), ("nonsense", "anyone"), ("", ""), ("digest", "no-colon"), ("digest", "a:b:c"),
                  ("ip", "host"), ("ip", "127.0.0"), ("ip", "127.0.0.256"), ("ip", "127.0.0.1/33")]
ODD_NAMES = ["é", "名前", "a b", ".a", "...", "a-", "a0", "A", "%61", "a\\b", "*", "'\";", "zookeeper", "n" * 200]
BAD_ENDINGS = ["/", "//a", "/.", "/..", "/./a", "/../a", "/a\0", "/\x01", "/\x7f", "/\x9f", "/\uf8ff", "/\ufff0", "/😀"]
FIXED_NODES = ["/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"]


class Generator:
    def __init__(self, random, top):
        self.random = random
        self.top = top
        self.usual = [f"{top}/{path}" for path in "a a a b b c a/a a/b a/a/a b/a box box/a box/b".split()]
        # Paths that replies have shown, such as those of sequential nodes.
        self.learned = []
        self.keeper = f"{top}/box/keeper"

    def first_requests(self):
        """The keeper is never deleted, so its container is never swept."""
        return [(Op.create, self.top, b"", OPEN, PERSISTENT),
                (Op.createContainer, f"{self.top}/box", b"", OPEN, CONTAINER),
                (Op.create, self.keeper, b"", OPEN, PERSISTENT)]

    def learn(self, path):
        """It leaves out each client's own node, which no other client may watch."""
        if path.startswith(self.top + "/") and "/client" not in path and path not in (self.keeper, *self.usual):
            self.learned = [*self.learned[-7:], path]

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def good_path(self, client):
        if self.chance(0.08):
            return f"{self.top}/{client.own_name}"
        if self.learned and self.chance(0.2):
            return self.random.choice(self.learned)
        if self.chance(0.04):
            return f"{self.top}/{self.random.choice(ODD_NAMES)}"
        return self.random.choice(self.usual)

    def path(self, client):
        if self.chance(0.03):
            return self.one_of("relative", "relative/a", self.random.choice(self.usual) + self.random.choice(BAD_ENDINGS))
        return self.good_path(client)

    def path_to_read(self, client):
        return self.one_of(self.top, self.top, *FIXED_NODES) if self.chance(0.15) else self.path(client)

    def data(self):
        size = self.weighted({None: 20, 0: 20, 1: 20, 30: 39, 70_000: 1})
        return None if size is None else self.random.randbytes(size)

    def version(self):
        return ANY_VERSION if self.chance(0.7) else self.one_of(0, 0, 0, 1, 1, 2, 3, -2)

    def acl(self, open_chance):
        if self.chance(open_chance):
            return OPEN
        if self.chance(0.15):
            return self.one_of(None, [], *(OPEN + [(ALL, *identity)] for identity in BAD_IDENTITIES))
        if self.chance(0.1):
            # kazoo sends null for an empty id. ZooKeeper throws an exception if it has to compare that with another.
            return [(ALL, "auth", None)]
        entries = [(self.one_of(ALL, ALL, 0, self.random.randrange(ALL)), *self.random.choice(IDENTITIES))
                   for _ in range(self.random.randint(1, 3))]
        return entries + self.one_of([], entries[:1], [(ADMIN, "world", "anyone")], [(READ, "world", "anyone")])

    def create(self, client, mismatch_chance=0.03):
        flags = self.weighted({PERSISTENT: 50, EPHEMERAL: 14, SEQUENTIAL: 8, EPHEMERAL_SEQUENTIAL: 12, CONTAINER: 4,
                               TTL: 4, TTL_SEQUENTIAL: 2, 7: 1, -1: 1})
        path = self.one_of("/", "/zookeeper", "") if self.chance(0.01) else self.path(client)
        fields = (self.data(), self.acl(0.85), flags)
        if flags in (SEQUENTIAL, EPHEMERAL_SEQUENTIAL, TTL_SEQUENTIAL):
            path += self.one_of("", "/", "/n-")
        if flags == CONTAINER:
            # Replies to these are not learned from, so they never get a child.
            return (Op.createContainer, self.random.choice(self.usual) + "/empty", *fields)
        if (flags in (TTL, TTL_SEQUENTIAL)) != self.chance(mismatch_chance):
            return (Op.createTTL, path, *fields, self.weighted({DAY_MS: 12, 2**40 - 1: 1, 2**40: 1, 0: 1}))
        return (self.one_of(Op.create, Op.create2), path, *fields)

    def delete(self, client):
        path = self.one_of(*FIXED_NODES, self.top) if self.chance(0.02) else self.path(client)
        return (Op.delete, path + ("/empty" if self.chance(0.05) else ""), self.version())

    def set_data(self, client):
        path = self.one_of("/", self.top) if self.chance(0.05) else self.path(client)
        return (Op.setData, path, self.data(), self.version())

    def set_acl(self, client):
        return (Op.setACL, self.path(client), self.acl(0.5), self.version())

    def check(self, client):
        return (Op.check, self.path_to_read(client), self.version())

    def multi(self, client):
        makers = {functools.partial(self.create, mismatch_chance=0): 4, self.delete: 2, self.set_data: 3, self.check: 2}
        return (Op.multi, [self.weighted(makers)(client) for _ in range(self.weighted({0: 1, 1: 6, 2: 16, 3: 8, 5: 2}))])

    def related_multi(self, client):
        """Steps that see each other, and that chance alone would seldom let succeed."""
        path = self.good_path(client)
        child = path + "/child"
        make = lambda path, flags=PERSISTENT: (Op.create, path, self.data(), OPEN, flags)
        change = lambda path, version=ANY_VERSION: (Op.setData, path, self.data(), version)
        remove = lambda path: (Op.delete, path, ANY_VERSION)
        steps = self.one_of(
            [make(path), change(path, 0), (Op.check, path, 1)], [make(path), make(child), remove(child)],
            [make(path), remove(path)], [remove(path), make(path, self.one_of(PERSISTENT, EPHEMERAL))],
            [change(path), change(path)], [change(path), remove(path)], [make(path, EPHEMERAL), make(child)],
            [make(child), change(path)], [make(path), make(child), change(path)], [remove(child), change(path)],
            [make(path + "/n-", SEQUENTIAL), make(path + "/n-", EPHEMERAL_SEQUENTIAL), change(path)])
        return (Op.multi, steps + ([(Op.check, path, 99), change(path)] if self.chance(0.15) else []))

    def multi_read(self, client):
        return (Op.multiRead, [(self.one_of(Op.getData, Op.getChildren), self.path_to_read(client), False)
                               for _ in range(self.random.randint(1, 4))])

    def read(self, client):
        path = self.path_to_read(client)
        op = self.one_of(Op.exists, Op.getData, Op.getChildren, Op.getChildren2)
        watch = self.chance(0.6) and path not in client.ever_persistent
        if watch and op in (Op.getChildren, Op.getChildren2):
            client.ever_children.add(path)
        return (op, path, watch)

    def other_read(self, client):
        path = self.path_to_read(client)
        prefix = self.one_of("/", "", self.top, path, path[:-1])
        return self.one_of((Op.getACL, path), (Op.getACL, path), (Op.getAllChildrenNumber, path), (Op.sync, path),
                           (Op.getEphemerals, prefix), (Op.whoAmI,))

    def add_watch(self, client):
        path = self.one_of("/", self.top) if self.chance(0.2) else self.good_path(client)
        if path in client.ever_persistent:
            return (Op.removeWatches, path, ANY_WATCHES)
        client.ever_persistent.add(path)
        return (Op.addWatch, path, int(self.chance(0.6) and path not in client.ever_children))

    def remove_watches(self, client):
        return (Op.removeWatches, self.good_path(client), self.one_of(CHILD_WATCHES, DATA_WATCHES, ANY_WATCHES))

    def check_watches(self, client):
        return (Op.checkWatches, f"{self.top}/{client.own_name}", self.one_of(CHILD_WATCHES, DATA_WATCHES, ANY_WATCHES))

    def auth(self, _client):
        if self.chance(0.2):
            return (Op.auth, 0, self.one_of("ip", "nonsense", "world"), b"anyone")
        return (Op.auth, 0, "digest", self.random.choice(LOGINS))

    def ping(self, _client):
        return (Op.ping,)

    def requests(self, client):
        """One request, or a burst to send without waiting."""
        makers = {self.create: 22, self.delete: 11, self.set_data: 10, self.multi: 5, self.related_multi: 5,
                  self.multi_read: 2, self.read: 28, self.other_read: 8, self.add_watch: 2, self.remove_watches: 2,
                  self.check_watches: 2}
        if self.chance(0.08):
            return [self.weighted(makers)(client) for _ in range(self.random.randint(2, 20))]
        return [self.weighted(makers | {self.set_acl: 5, self.auth: 3, self.ping: 1})(client)]
