"""ZooKeeper's protocol, with none of the checks that a client library makes before it sends."""

import enum
import itertools
import socket
import struct
from typing import NamedTuple

PATIENCE_S = 60
EVENT_XID = -1

Op = enum.IntEnum("Op", {
    "error": -1, "create": 1, "delete": 2, "exists": 3, "getData": 4, "setData": 5, "getACL": 6, "setACL": 7,
    "getChildren": 8, "sync": 9, "ping": 11, "getChildren2": 12, "check": 13, "multi": 14, "create2": 15,
    "checkWatches": 17, "removeWatches": 18, "createContainer": 19, "createTTL": 21, "multiRead": 22, "auth": 100,
    "setWatches": 101, "getEphemerals": 103, "getAllChildrenNumber": 104, "setWatches2": 105, "addWatch": 106,
    "whoAmI": 107, "close": -11})
Change = enum.IntEnum("Change", "created deleted data children")
Op.__repr__ = Change.__repr__ = lambda member: member.name

NO_NODE = -101
AUTH_FAILED = -115
FIXED_XIDS = {Op.ping: -2, Op.auth: -4, Op.setWatches: -8, Op.setWatches2: -8}


class Stat(NamedTuple):
    czxid: int
    mzxid: int
    ctime: int
    mtime: int
    version: int
    cversion: int
    aversion: int
    owner: int
    data_length: int
    children: int
    pzxid: int


class Reply(NamedTuple):
    zxid: int
    error: int
    fields: tuple


class Event(NamedTuple):
    change: Change
    state: int
    path: str


class Greeting(NamedTuple):
    version: int
    timeout_ms: int
    session: int
    password: bytes
    rest: bytes


# A layout has a letter for each field: int, long, flag, text, bytes, Stat, or a list: of Texts, of ACL entries, of
# Identities, or of a Multi's steps.
NUMBERS = {"i": struct.Struct(">i"), "l": struct.Struct(">q"), "f": struct.Struct(">?")}
STAT = struct.Struct(">qqqqiiiqiiq")
ELEMENTS = {"T": "t", "A": "itt", "I": "tt"}

# The layouts of each request and of its reply.
LAYOUTS = {
    Op.error: ("", "i"),
    Op.create: ("tbAi", "t"),
    Op.create2: ("tbAi", "tS"),
    Op.createContainer: ("tbAi", "tS"),
    Op.createTTL: ("tbAil", "tS"),
    Op.delete: ("ti", ""),
    Op.exists: ("tf", "S"),
    Op.getData: ("tf", "bS"),
    Op.setData: ("tbi", "S"),
    Op.getACL: ("t", "AS"),
    Op.setACL: ("tAi", "S"),
    Op.getChildren: ("tf", "T"),
    Op.getChildren2: ("tf", "TS"),
    Op.sync: ("t", "t"),
    Op.ping: ("", ""),
    Op.check: ("ti", ""),
    Op.multi: ("M", "M"),
    Op.multiRead: ("M", "M"),
    Op.checkWatches: ("ti", ""),
    Op.removeWatches: ("ti", ""),
    Op.addWatch: ("ti", "i"),
    Op.setWatches: ("lTTT", ""),
    Op.setWatches2: ("lTTTTT", ""),
    Op.auth: ("itb", ""),
    Op.getEphemerals: ("t", "T"),
    Op.getAllChildrenNumber: ("t", "i"),
    Op.whoAmI: ("", "I"),
    Op.close: ("", ""),
}


def encode(layout, *fields):
    return b"".join(encode_field(kind, field) for kind, field in zip(layout, fields, strict=True))


def encode_field(kind, value):
    if kind in NUMBERS:
        return NUMBERS[kind].pack(value)
    if value is None:
        return encode("i", -1)
    if kind == "b":
        return encode("i", len(value)) + value
    if kind == "t":
        return encode("b", value.encode())
    if kind == "M":
        steps = [encode("ifi" + LAYOUTS[op][0], op, False, -1, *fields) for op, *fields in value]
        return b"".join(steps) + encode("ifi", -1, True, -1)
    rows = [(text,) for text in value] if kind == "T" else value
    return encode("i", len(rows)) + b"".join(encode(ELEMENTS[kind], *row) for row in rows)


class Reader:
    def __init__(self, frame):
        self.frame = frame
        self.offset = 0

    def read(self, layout):
        return tuple(self.field(kind) for kind in layout)

    def rest(self):
        return self.frame[self.offset:]

    def take(self, size):
        self.offset += size
        assert self.offset <= len(self.frame), f"a frame is too short: {self.frame!r}"
        return self.frame[self.offset - size:self.offset]

    def field(self, kind):
        if kind in NUMBERS:
            return NUMBERS[kind].unpack(self.take(NUMBERS[kind].size))[0]
        if kind == "S":
            return Stat(*STAT.unpack(self.take(STAT.size)))
        if kind == "M":
            return list(self.steps())
        count = self.field("i")
        if count == -1:
            return None
        if kind in "bt":
            return self.take(count) if kind == "b" else self.take(count).decode()
        return in_fixed_order(kind, [self.read(ELEMENTS[kind]) for _ in range(count)])

    def steps(self):
        while True:
            op, done, error = self.read("ifi")
            if done:
                return
            yield (Op(op), error, *self.read(LAYOUTS[op][1]))


def in_fixed_order(kind, rows):
    """ZooKeeper keeps names and identities in hash sets. An ACL has an order, but for what `auth` expands into."""
    if kind == "A":
        return [entry for _, run in itertools.groupby(rows, key=lambda entry: entry[:2]) for entry in sorted(run)]
    return sorted(text for text, in rows) if kind == "T" else sorted(rows)


class Connection:
    """A request is a tuple of an Op and its fields."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.input = self.socket.makefile("rb")
        self.xids = itertools.count(1)
        self.awaited = []

    def close(self):
        self.input.close()
        self.socket.close()

    def frame(self):
        """Gives None once the server has closed the connection."""
        try:
            length = self.input.read(4)
        except ConnectionResetError:
            return None
        return Reader(self.input.read(int.from_bytes(length, "big"))) if length else None

    def greet(self, timeout_ms, session=0, password=bytes(16), zxid=0, read_only_flag=True):
        hello = encode("ililb", 0, zxid, timeout_ms, session, password) + (b"\0" if read_only_flag else b"")
        self.socket.sendall(encode("b", hello))
        reader = self.frame()
        assert reader, "the server closed the connection, and did not answer the handshake"
        return Greeting(*reader.read("iilb"), reader.rest())

    def send(self, requests):
        frames = []
        for op, *fields in requests:
            xid = FIXED_XIDS.get(op) or next(self.xids)
            self.awaited.append((xid, op))
            frames.append(encode("b", encode("ii" + LAYOUTS[op][0], xid, op, *fields)))
        self.socket.sendall(b"".join(frames))

    def receive(self):
        """Gives the next Event or Reply."""
        reader = self.frame()
        assert reader, f"the server closed the connection, and did not answer {self.awaited}"
        xid, zxid, error = reader.read("ili")
        if xid == EVENT_XID:
            change, state, path = reader.read("iit")
            message = Event(Change(change), state, path)
        else:
            awaited, op = self.awaited.pop(0)
            assert xid == awaited, f"the reply to request {xid} came where that to {awaited} was due"
            message = Reply(zxid, error, () if error else reader.read(LAYOUTS[op][1]))
        assert not reader.rest(), f"{message} is followed by {reader.rest()!r}"
        return message
