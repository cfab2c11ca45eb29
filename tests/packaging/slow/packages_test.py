"""The debs and rpms in build/package/out, in a clean Debian."""

import re
import shutil
import unittest

from container import WORK, inside
from harness import SOURCE, VERSION, Case, check_journey, run

OUT = SOURCE / "build/package/out"
SETTING = 'db = "sqlite:/var/lib/muster/muster.db"\n'


class Linters(Case):
    def test_lintian_has_no_warning(self):
        self.assertEqual(len(list(OUT.glob("*.deb"))), 4)
        run("lintian", "--fail-on", "error,warning", *OUT.glob("*.deb"))

    def test_rpmlint_has_no_warning(self):
        self.assertEqual(len(list(OUT.glob("*.rpm"))), 4)
        settings = SOURCE / "packaging/rpm/rpmlint.toml"
        self.assertIn("0 errors, 0 warnings", run("rpmlint", "--config", settings, *OUT.glob("*.rpm")))


class Installed(Case):
    def setUp(self):
        super().setUp()
        self.root = self.scratch / "root"
        self.root.mkdir()
        run("tar", "-C", self.root, "-xf", WORK / "base.tar")
        for name in ("etc/hosts", "etc/resolv.conf"):
            shutil.copy(f"/{name}", self.root / name)
        self.config = self.root / "etc/muster/agent.toml"
        self.packages = shutil.copytree(OUT, self.root / "packages")
        self.shell("apt-get update -qq")

    def shell(self, script, **options):
        return run(*inside(self.root, "sh", "-ec", script, env={"DEBIAN_FRONTEND": "noninteractive"}), **options)

    def install(self, packages):
        self.shell(f"apt-get install -y -qq --no-install-recommends {packages}")

    def start_agent(self, unit):
        """With the unit's own user and command. The folder is what the socket unit would have made."""
        settings = dict(re.findall(r"^(\w+)=(.*)", (self.root / unit).read_text(), re.M))
        self.shell("install -d -o muster /run/muster")
        agent = self.start(*inside(self.root, *settings["ExecStart"].split(), user="{User}:{Group}".format(**settings)))
        agent.wait_for("serving")
        return agent

    def as_client(self, *command, **options):
        return run(*inside(self.root, *command, user="1000:1000", groups=["muster"]), **options)

    def check_service(self, unit, upgrade):
        self.assertIn("no database", self.shell("muster-agent --config /etc/muster/agent.toml", status=64))
        edited = SETTING + self.config.read_text()
        self.config.write_text(edited)
        agent = self.start_agent(unit)
        check_journey(self, self.as_client("/tests/journey"))
        self.assertIn("denied", self.as_client("cat", "/etc/muster/agent.toml", status=1))
        self.assertNotEqual(self.start(*inside(self.root, "muster", "ls", user="1000:1000")).wait(), 0)

        upgrade()
        self.assertEqual(agent.stop(), 0)
        self.assertEqual(self.config.read_text(), edited)
        self.start_agent(unit)
        self.assertEqual(self.as_client("muster", "get", "/journey/greeting"), "hello")

    def test_the_debs_serve_survive_an_upgrade_and_build_programs(self):
        def upgrade():
            for deb in list(self.packages.glob("*.deb")):
                tree = self.scratch / deb.stem
                run("dpkg-deb", "--raw-extract", deb, tree)
                control = tree / "DEBIAN/control"
                control.write_text(re.sub(rf"(Version: |\(= ){VERSION}", r"\g<0>+1", control.read_text()))
                run("dpkg-deb", "-Znone", "--build", tree, deb)
            self.install("/packages/*.deb")
            self.assertEqual(self.shell("dpkg-query -W -f '${Version}' muster-agent"), f"{VERSION}+1")

        self.install("/packages/*.deb")
        self.assertEqual(list((self.root / "etc").rglob("muster-agent.s*")), [], "nothing is enabled")
        self.check_service("lib/systemd/system/muster-agent.service", upgrade)

        self.install("gcc libc6-dev libstdc++-12-dev cmake ninja-build pkg-config")
        self.assertEqual(self.as_client("/tests/consumer/build", "/tmp/consumer"), "done\n" * 3)

        self.shell("apt-get purge -y -qq muster-agent")
        self.assertFalse(self.config.exists())
        self.assertTrue((self.root / "var/lib/muster/muster.db").exists())

    def test_the_rpms_serve_and_survive_being_replaced(self):
        # rpm cannot see Debian's libraries, so apt installs those that the deb asks for.
        needs = run("dpkg-deb", "--field", next(OUT.glob("muster-agent_*.deb")), "Depends").strip()
        self.shell(f"apt-get satisfy -y -qq --no-install-recommends 'rpm, {needs}'")
        rpm = "rpm --force-debian --nodeps --upgrade"
        self.shell(f"{rpm} /packages/*.rpm")
        self.check_service("usr/lib/systemd/system/muster-agent.service",
                           lambda: self.shell(f"{rpm} --replacepkgs /packages/*.rpm"))


if __name__ == "__main__":
    unittest.main()
