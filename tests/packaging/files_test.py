"""The files that packages are made of, and `cmake --install` of the build in $MUSTER_BUILD_DIR."""

import fnmatch
import os
import re
import shutil
import unittest
from pathlib import Path

import yaml
from harness import HERE, SOURCE, VERSION, Case, Postgres, check_journey, eventually, four_letter_word, free_port, run

BUILD = Path(os.environ["MUSTER_BUILD_DIR"])
PACKAGING = SOURCE / "packaging"
AGENT = BUILD / "bin/muster-agent"


class Files(Case):
    def test_the_installed_files_serve_and_build_programs(self):
        prefix = self.scratch / "prefix"
        run("cmake", "--install", BUILD, "--prefix", prefix)
        libraries = next(prefix.rglob("libmuster.so.1")).parent
        sanitizers = os.environ.get("MUSTER_SANITIZE")
        env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "MUSTER_SOCKET": f"{self.scratch}/agent.sock",
               "CMAKE_PREFIX_PATH": prefix, "PKG_CONFIG_PATH": libraries / "pkgconfig", "LD_LIBRARY_PATH": libraries,
               "CFLAGS": f"-fsanitize={sanitizers}" if sanitizers else ""}
        self.start(prefix / "bin/muster-agent", "--db", f"sqlite:{self.scratch}/db", env=env).wait_for("serving")
        check_journey(self, run(HERE / "journey", env=env))
        self.assertEqual(run(HERE / "consumer/build", self.scratch / "consumer", env=env), "done\n" * 3)

    def test_every_installed_file_is_in_a_deb(self):
        run("cmake", "--install", BUILD, "--prefix", self.scratch)
        patterns = [Path(line).name for each in PACKAGING.glob("debian/*.install") for line in each.read_text().splitlines()
                    if line.startswith("usr/")]
        installed = [file.relative_to(self.scratch) for file in self.scratch.rglob("*") if file.is_file()]
        self.assertTrue(installed)
        self.assertEqual([file for file in installed if not any(fnmatch.filter(file.parts, each) for each in patterns)], [],
                         "add these to packaging/debian/*.install and packaging/rpm/muster.spec")

    def test_systemd_accepts_the_units_and_finds_the_service_confined(self):
        units = shutil.copytree(PACKAGING / "systemd", self.scratch / "units")
        service = units / "muster-agent.service"
        service.write_text(service.read_text().replace("/usr/bin/muster-agent", f'"{AGENT}"'))
        run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *units.iterdir())
        run("systemd-analyze", "security", "--offline=true", "--threshold=20", service)

    def test_the_shipped_configuration_names_no_database(self):
        self.assertIn("no database", run(AGENT, "--config", PACKAGING / "agent.toml", status=64))

    def test_each_commented_setting_is_one_that_the_agent_takes(self):
        text = (PACKAGING / "agent.toml").read_text().replace('gid = "muster"', 'gid = "root"')
        lines = re.findall(r"^#(\S.*)", text, re.M)
        databases = [line for line in lines if line.startswith("db =")]
        self.assertEqual(len(databases), 3)
        for database in databases:
            others = [line for line in lines if line not in databases and not ("sqlite" in database and "password" in line)]
            (self.scratch / "agent.toml").write_text("\n".join([database, *others]))
            self.assertIn("may write /services", run(AGENT, "check-config", "--config", self.scratch / "agent.toml"))

    def test_the_compose_file_publishes_a_working_zookeeper_port_on_loopback_alone(self):
        services = yaml.safe_load((PACKAGING / "compose.yaml").read_text())["services"]
        self.assertEqual([port for each in services.values() for port in each.get("ports", [])], ["127.0.0.1:2181:2181"])
        build = services["agent"]["build"]
        self.assertTrue((PACKAGING / build["context"] / build["dockerfile"]).is_file())

        # Each container's address becomes a port of loopback.
        database, port = Postgres(self).start(), free_port()
        run("createdb", f"--maintenance-db={database.url}", services["postgres"]["environment"]["POSTGRES_DB"])
        flags = [flag.replace("@postgres/", f"@127.0.0.1:{database.port}/").replace("=:2181", f"=127.0.0.1:{port}")
                 for flag in services["agent"]["command"]]
        self.start(AGENT, "--socket", self.scratch / "agent.sock", *flags)
        eventually(lambda: four_letter_word(port, "isro") == "rw", "the port")

    def test_every_package_has_the_projects_version(self):
        chart = yaml.safe_load((SOURCE / "helm/muster/Chart.yaml").read_text())
        spec = re.search(r"^Version: *(\S+)", (PACKAGING / "rpm/muster.spec").read_text(), re.M)[1]
        self.assertEqual({chart["version"], chart["appVersion"], spec}, {VERSION})

    def test_the_spec_asks_each_system_for_a_compiler_that_it_has(self):
        def compilers(*options):
            wanted = run("rpmspec", "-q", "--buildrequires", *options, PACKAGING / "rpm/muster.spec").splitlines()
            return [name for name in wanted if "gcc-c++" in name]

        self.assertEqual(compilers("--define", "rhel 9"), ["gcc-toolset-13-gcc-c++"])
        self.assertEqual(compilers(), ["gcc-c++ >= 12"])

    def test_the_debs_depend_on_every_library_that_dev_installs(self):
        wanted = re.search(r"build_packages=\((.*?)\)", (SOURCE / "dev").read_text(), re.S)[1].split()
        listed = re.split(r"[,\s]+", (PACKAGING / "debian/control").read_text().split("\n\n")[0])
        self.assertEqual([name for name in wanted if name.endswith("-dev") and name not in listed], [],
                         "add these to packaging/debian/control, and their like to packaging/rpm/muster.spec")


if __name__ == "__main__":
    unittest.main()
