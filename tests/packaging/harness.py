"""Processes, ports and a PostgreSQL server for the tests in this folder."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
VERSION = re.search(r"project\(muster VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())[1]
TIMEOUT_S = 60
CLEAN_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("MUSTER_")}


def run(*command, status=0, env=None, timeout=900, **options):
    """Gives standard output, and raises unless the exit status is `status`."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=timeout,
                          env=CLEAN_ENVIRONMENT | (env or {}), **options)
    if done.returncode != status:
        raise AssertionError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout if status == 0 else done.stdout + done.stderr


def eventually(condition, what, timeout_s=TIMEOUT_S):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def make_certificate(key, certificate, **options):
    """It is for 127.0.0.1, and is its own authority."""
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1", "-addext",
        "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate, **options)


def fetch(port, path, method="GET", timeout=TIMEOUT_S):
    """The status and the body; the status is None if nothing answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method), timeout=timeout) as page:
            return page.status, page.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return None, ""


def four_letter_word(port, word, host="127.0.0.1"):
    """What a ZooKeeper port answers, which is empty if nothing listens."""
    try:
        with socket.create_connection((host, port), 5) as connection:
            connection.sendall(word.encode())
            return connection.makefile().read()
    except OSError:
        return ""


class Process(subprocess.Popen):
    """A running program, in a process group of its own, with its output in a file."""

    def __init__(self, *command, env=None, **options):
        self.log = tempfile.TemporaryFile("a+b")
        options = {"stdin": subprocess.DEVNULL, "stdout": self.log, "stderr": self.log} | options
        super().__init__([str(word) for word in command], env=CLEAN_ENVIRONMENT | (env or {}), start_new_session=True,
                         **options)

    def output(self):
        return os.pread(self.log.fileno(), 1 << 24, 0).decode(errors="surrogateescape")

    def wait_for(self, text, timeout_s=TIMEOUT_S):
        eventually(lambda: text in self.output() or self.poll() is not None, repr(text), timeout_s)
        assert text in self.output(), f"{self.args} ended without saying {text!r}:\n{self.output()}"

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait(TIMEOUT_S)

    def close(self):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        self.log.close()


class Case(unittest.TestCase):
    """Gives each test a scratch folder, and ends the processes that it starts."""

    def setUp(self):
        self.scratch = Path(tempfile.mkdtemp(prefix="muster-"))
        self.scratch.chmod(0o755)
        self.addCleanup(shutil.rmtree, self.scratch)

    def start(self, *command, **options):
        process = Process(*command, **options)
        self.addCleanup(process.close)
        return process


class Postgres:
    """A server on loopback for one test. With `secure`, it insists on TLS and on PASSWORD."""

    PASSWORD = "correct horse"

    def __init__(self, case, secure=False):
        self.case = case
        self.port = free_port()
        self.url = f"postgres://muster@127.0.0.1:{self.port}/postgres"
        self.home = case.scratch / "postgres"
        self.certificate = self.home / "server.crt"
        self.home.mkdir()
        self.owner = {"cwd": self.home} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in self.owner:
            shutil.chown(self.home, "nobody")
        self.programs = Path(os.environ.get("MUSTER_TEST_POSTGRES_BIN") or max(Path("/usr/lib/postgresql").glob("*/bin")))
        (self.home / "password").write_text(self.PASSWORD)
        run(self.programs / "initdb", "-D", "data", "-U", "muster", "--pwfile=password", "--no-sync", "--no-locale",
            "-E", "UTF8", "-A", "trust", **self.owner)
        self.settings = ["-k", "", "-h", "127.0.0.1", "-p", self.port]
        if secure:
            make_certificate("data/server.key", self.certificate, **self.owner)
            (self.home / "data/pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
            self.settings += ["-c", "ssl=on", "-c", f"ssl_cert_file={self.certificate}"]
        self.server = None
        case.addCleanup(self.stop)

    def start(self):
        self.server = Process(self.programs / "postgres", "-D", "data", *self.settings, **self.owner)
        self.server.wait_for("ready to accept connections")
        return self

    def stop(self):
        if self.server:
            self.server.stop(signal.SIGINT)
            self.server.close()
        self.server = None


def check_journey(case, output):
    """Checks what the script `journey` printed."""
    value, event, lock = output.splitlines()
    case.assertEqual((value, json.loads(event)["key"], lock), ("hello", "/journey/greeting", "locked"))
