"""A client with one session on each of two servers, and what it takes for their answers to be the same."""

import bisect
import itertools
import time

from tests.zookeeper.generator import ANY_WATCHES, CHILD_WATCHES, DATA_WATCHES
from tests.zookeeper.wire import AUTH_FAILED, NO_NODE, Change, Connection, Event, Op, Stat

# In the order of setWatches2.
WATCH_KINDS = ("data", "exist", "child", "persistent", "recursive")
FIRED_BY = {Change.created: ("data", "exist"), Change.data: ("data", "exist"), Change.children: ("child",),
            Change.deleted: ("data", "exist", "child")}
REMOVED_BY = {CHILD_WATCHES: ("child", "persistent", "recursive"), ANY_WATCHES: WATCH_KINDS,
              DATA_WATCHES: ("data", "exist", "persistent", "recursive")}


def same(expected, actual, what):
    assert expected == actual, f"{what} should be {expected!r:.2000}, and is {actual!r:.2000}"


def stats_in(value):
    if isinstance(value, Stat):
        yield value
    elif isinstance(value, (list, tuple)):
        for part in value:
            yield from stats_in(part)


class Correspondence:
    """Which of the subject's zxids, times and session ids stand for which of the reference's."""

    def __init__(self):
        self.zxids = []
        self.times = {}
        self.sessions = {0: 0}
        self.start_ms = time.time() * 1000

    def match(self, expected, actual):
        if isinstance(expected, Stat) and isinstance(actual, Stat):
            self.match_stat(expected, actual)
        elif isinstance(expected, (list, tuple)) and type(actual) is type(expected) and len(actual) == len(expected):
            for parts in zip(expected, actual):
                self.match(*parts)
        else:
            same(expected, actual, "a field")

    def match_stat(self, expected, actual):
        for field in ("version", "cversion", "aversion", "data_length", "children"):
            same(getattr(expected, field), getattr(actual, field), field)
        same(self.sessions[expected.owner], actual.owner, "the owner")
        # ZooKeeper gives zeros for the nodes that it starts with, and Muster does not.
        for field in ("czxid", "mzxid", "pzxid"):
            if getattr(expected, field):
                self.match_zxid((getattr(expected, field), getattr(actual, field)), field)
        for known, zxid, ms in (expected.czxid, actual.czxid, actual.ctime), (expected.mzxid, actual.mzxid, actual.mtime):
            if known:
                same(self.times.setdefault(zxid, ms), ms, f"the time of zxid {zxid}")
                assert self.start_ms - 1000 < ms < time.time() * 1000 + 1000, f"the time {ms} is outside this run"

    def match_zxid(self, pair, field):
        at = bisect.bisect_left(self.zxids, pair)
        if self.zxids[at:at + 1] == [pair]:
            return
        self.zxids.insert(at, pair)
        for lower, higher in itertools.pairwise(self.zxids[max(at - 1, 0):at + 2]):
            assert lower[0] < higher[0] and lower[1] < higher[1], f"{field} pairs zxids as {lower} and as {higher}"


class Session:
    """What a client library remembers of its session on one server."""

    def __init__(self):
        self.connection = None
        self.id = 0
        self.password = bytes(16)
        self.zxid = 0
        self.watches = {kind: set() for kind in WATCH_KINDS}

    def set_watches(self, zxid):
        """The request that restores the watches, given the last zxid that was seen on the earlier connection."""
        lists = [sorted(self.watches[kind]) for kind in WATCH_KINDS]
        return (Op.setWatches2, zxid, *lists) if any(lists[3:]) else (Op.setWatches, zxid, *lists[:3])

    def collect(self, requests):
        """Gives the replies, and for each event, itself, the watches that it fired and the count of earlier replies."""
        replies, events = [], []
        while len(replies) < len(requests):
            message = self.connection.receive()
            if isinstance(message, Event):
                events.append((message, self.fire(message), len(replies)))
            else:
                self.note(requests[len(replies)], message)
                replies.append(message)
        return replies, events

    def fire(self, event):
        fired = [kind for kind in FIRED_BY[event.change] if event.path in self.watches[kind]]
        for kind in fired:
            self.watches[kind].remove(event.path)
        return fired

    def note(self, request, reply):
        op, *fields = request
        if op != Op.auth:
            shown = [zxid for stat in stats_in(reply.fields) for zxid in (stat.czxid, stat.mzxid, stat.pzxid)]
            assert reply.zxid >= max([self.zxid, *shown]), f"{reply} has too low a zxid, after {self.zxid}"
            self.zxid = reply.zxid
        if op == Op.exists and fields[1] and reply.error == NO_NODE:
            self.watches["exist"].add(fields[0])
        if reply.error:
            return
        if op in (Op.exists, Op.getData, Op.getChildren, Op.getChildren2) and fields[1]:
            self.watches["data" if op in (Op.exists, Op.getData) else "child"].add(fields[0])
        if op == Op.addWatch:
            self.watches["recursive" if fields[1] else "persistent"].add(fields[0])
        if op == Op.removeWatches:
            for kind in REMOVED_BY[fields[1]]:
                self.watches[kind].discard(fields[0])


class Client:
    """Does everything on both servers, and raises at the first difference. `log` gets what was sent and received."""

    def __init__(self, name, correspondence, log):
        self.name = name
        self.correspondence = correspondence
        self.log = log
        self.sessions = (Session(), Session())
        self.connections = 0
        # The paths on which it has ever asked for a persistent watch, and for one on the children.
        self.ever_persistent = set()
        self.ever_children = set()

    @property
    def connected(self):
        return self.sessions[0].connection is not None

    @property
    def own_name(self):
        """The name of a node that only this connection watches, as long as it lasts."""
        return f"{self.name}-{self.connections}"

    def connect(self, ports, timeout_ms=40_000, wrong_password=False, read_only_flag=True):
        """Opens the session or resumes it, and gives whether the servers agreed to."""
        self.log.append(f"{self.name} connects to {ports}" + (" with a wrong password" if wrong_password else ""))
        self.connections += 1
        greetings = []
        for session, port in zip(self.sessions, ports):
            password = session.password[:-1] + bytes([session.password[-1] ^ wrong_password])
            session.connection = Connection(port)
            greetings.append(session.connection.greet(timeout_ms, session.id, password, session.zxid, read_only_flag))
        expected, actual = greetings
        if expected.session == 0:
            same(expected, actual, "the refusal")
            self.expect_close()
            return False
        same(expected._replace(session=0, password=16), actual._replace(session=0, password=len(actual.password)),
             "the greeting")
        known = self.correspondence.sessions
        assert expected.session in known or actual.session not in known.values(), "a session's id was used again"
        same(known.setdefault(expected.session, actual.session), actual.session, "the session's id")
        for session, greeting in zip(self.sessions, greetings):
            session.id, session.password = greeting.session, greeting.password
        return True

    def drop(self):
        self.log.append(f"{self.name} drops its connection")
        for session in self.sessions:
            if session.connection:
                session.connection.close()
            session.connection = None

    def expect_close(self):
        for session in self.sessions:
            same(None, session.connection.frame(), "what follows the last reply")
        self.drop()

    def call(self, *requests, ordered_events=True):
        """Gives the reference's replies and events."""
        return self.exchange([requests, requests], ordered_events)

    def exchange(self, requests_of_each, ordered_events=True):
        requests = requests_of_each[0]
        for session, own in zip(self.sessions, requests_of_each):
            session.connection.send(own)
        self.log.extend((self.name, request) for request in requests)
        expected_replies, expected_events = self.sessions[0].collect(requests)
        self.log.append(("  expected", expected_replies, expected_events))
        replies, events = self.sessions[1].collect(requests)
        self.log.append(("  actual  ", replies, events))

        for request, expected, actual in zip(requests, expected_replies, replies):
            try:
                same(expected.error, actual.error, "the error")
                self.correspondence.match(expected.fields, actual.fields)
            except AssertionError as difference:
                raise AssertionError(f"{request!r:.500}: {difference}") from None
        if not ordered_events:
            expected_events, events = sorted(expected_events), sorted(events)
        same([each[:2] for each in expected_events], [each[:2] for each in events], "the events")
        # Writes of one burst may commit together, so an event may pass their replies. It may never come late.
        for (event, _, due), (_, _, came) in zip(expected_events, events):
            assert came <= due, f"{event} came after {came} replies, and was due after {due}"

        if requests[-1][0] == Op.close or expected_replies[-1].error == AUTH_FAILED:
            self.expect_close()
        return expected_replies, [event for event, _, _ in expected_events]

    def await_event(self):
        expected, actual = events = [session.connection.receive() for session in self.sessions]
        same(expected, actual, "the event")
        for session, event in zip(self.sessions, events):
            session.fire(event)
        return expected
