"""Builds packaging/Dockerfile on a minimal Debian, and runs what is in it."""

import json
import shutil
import tempfile
import unittest

from container import IMAGE_CONFIG, IMAGE_ROOT, WORK, inside
from harness import HERE, SOURCE, Case, Postgres, check_journey, run

PORTABLE = IMAGE_ROOT / "opt/muster"


def setUpModule():
    with tempfile.TemporaryDirectory() as storage:
        def buildah(*arguments):
            place = ["--storage-driver", "vfs", "--root", f"{storage}/root", "--runroot", f"{storage}/run"]
            return run("buildah", *place, *arguments, timeout=3600).strip()

        base = buildah("from", "scratch")
        buildah("add", base, WORK / "base.tar", "/")
        buildah("commit", base, "base")
        buildah("bud", "--pull-never", "--format", "docker", "--build-arg", "BASE=localhost/base", "-t", "muster", "-f",
                SOURCE / "packaging/Dockerfile", SOURCE)
        IMAGE_CONFIG.write_text(json.dumps(json.loads(buildah("inspect", "--type", "image", "muster"))["Docker"]["config"]))
        shutil.rmtree(IMAGE_ROOT, ignore_errors=True)
        run("cp", "-a", buildah("mount", buildah("from", "--pull-never", "muster")), IMAGE_ROOT)


class Image(Case):
    def setUp(self):
        super().setUp()
        self.config = json.loads(IMAGE_CONFIG.read_text())
        self.volume = self.scratch / "volume"
        run("cp", "-a", IMAGE_ROOT / "run/muster", self.volume)
        self.database = Postgres(self).start()
        env = dict(each.split("=", 1) for each in self.config["Env"]) | {"MUSTER_DB": self.database.url}
        self.options = {"env": env, "read_only": True, "capabilities": [], "writable": {"/run/muster": self.volume}}
        self.agent = self.start(*inside(IMAGE_ROOT, *self.config["Entrypoint"], user=self.config["User"], **self.options))
        self.agent.wait_for("serving")
        self.client_env = {"MUSTER_SOCKET": self.volume / "agent.sock"}

    def test_the_agent_serves_on_postgresql_with_no_root_and_nothing_to_write_to(self):
        self.assertEqual((self.config["User"], list(self.config["Volumes"])), ("65532:65532", ["/run/muster"]))
        check_journey(self, run(*inside(IMAGE_ROOT, "/tests/journey", user="1000:1000", **self.options)))
        run(*inside(IMAGE_ROOT, *self.config["Healthcheck"]["Test"][1:], user=self.config["User"], **self.options))
        self.assertIn("/journey/greeting", run("psql", self.database.url, "-c", "select * from muster_data"))
        self.assertEqual(self.agent.stop(), 0)

    def test_the_command_runs_in_an_empty_root(self):
        shutil.copy(PORTABLE / "bin/muster", self.volume)
        muster = ["/muster", "--socket", "/agent.sock"]
        # Every container has /proc, and supervising a command needs it.
        (self.volume / "proc").mkdir()
        run("unshare", "--mount-proc", f"--root={self.volume}", "--setuid=1000", "--setgid=1000",
            *muster, "lock", "/l", "--", *muster, "put", "/a", "1")
        self.assertEqual(run("chroot", self.volume, *muster, "get", "/a"), "1")

    def check_library(self, *compiler, loader=()):
        program = self.scratch / "consumer"
        run(*compiler, "-pthread", "-o", program, HERE / "consumer/consumer.c", f"-I{PORTABLE}/include", f"-L{PORTABLE}/lib",
            f"-Wl,-rpath,{PORTABLE}/lib", "-lmuster")
        self.assertEqual(run(*loader, program, env=self.client_env), "done\n")

    def test_the_library_works_on_this_glibc(self):
        self.check_library("cc")

    def test_the_library_works_on_glibc_2_17(self):
        (old,) = (WORK / "tools").glob("*-conda-linux-gnu/sysroot")
        self.check_library("cc", f"--sysroot={old}", f"-B{old}/usr/lib64", f"-L{old}/lib64", f"-Wl,-rpath-link,{old}/lib64",
                           loader=[old / "lib64/ld-2.17.so", "--library-path", old / "lib64"])

    def test_the_library_works_on_musl(self):
        self.check_library("musl-gcc")


if __name__ == "__main__":
    unittest.main()
