"""Builds from source in each way that the documentation gives. `./dev test --full` runs this."""

import os
import re
import shutil
import sys
import unittest

from harness import HERE, SOURCE, Case, check_journey, run

BUILD_TIMEOUT_S = 3600
# Optimising takes most of a build's time, and the packages' own build covers it.
QUICK = {"CMAKE_BUILD_TYPE": "Debug", "CXXFLAGS": "-g0"}
# What the agent and the command need, and libmuster must not ask for.
WITHOUT_OTHER_DEPENDENCIES = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in
                              ("PkgConfig", "absl", "CLI11", "fmt", "GTest", "nlohmann_json", "spdlog", "tomlplusplus")]


def documented(page, pattern):
    return re.search(pattern, (SOURCE / page).read_text(), re.S)[1]


class FromSource(Case):
    def setUp(self):
        super().setUp()
        self.tree = self.scratch / "muster"
        for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=SOURCE).split("\0"):
            if (SOURCE / name).is_file():
                (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, self.tree / name)

    def commit(self):
        for command in ("init -q", "add -A", "-c user.name=test -c user.email=test@muster.invalid commit -qm test"):
            run("git", *command.split(), cwd=self.tree)

    def install(self, command):
        """Runs a command as it is printed, with a sudo that only runs its arguments. Gives the variables to use it."""
        sudo = 'sudo() { [ "$1" = ldconfig ] || "$@"; }; '
        run("sh", "-ec", sudo + command, cwd=self.tree, env=QUICK | {"DESTDIR": self.scratch / "root"},
            timeout=BUILD_TIMEOUT_S)
        prefix = self.scratch / "root/usr/local"
        libraries = next(prefix.rglob("libmuster.so.1")).parent
        return {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "MUSTER_SOCKET": f"{self.scratch}/agent.sock",
                "CMAKE_PREFIX_PATH": prefix, "PKG_CONFIG_PATH": libraries / "pkgconfig", "LD_LIBRARY_PATH": libraries}

    def test_the_readmes_command_installs_an_agent_a_command_and_a_library(self):
        env = self.install(documented("README.md", r"\n(cmake -S \. -B build -DBUILD_TESTING=OFF[^\n]*)"))
        self.start("muster-agent", "--db", f"sqlite:{self.scratch}/db", env=env).wait_for("serving")
        check_journey(self, run(HERE / "journey", env=env))
        self.assertEqual(run(HERE / "consumer/build", self.scratch / "consumer", env=env), "done\n" * 3)

    def test_the_library_builds_alone(self):
        command = documented("docs/deploying.md", r"\n(cmake -S \. -B build -DMUSTER_LIBRARY_ONLY=ON[^\n]*)")
        env = self.install(command.replace("=ON", "=ON " + " ".join(WITHOUT_OTHER_DEPENDENCIES), 1))
        self.assertFalse((self.scratch / "root/usr/local/bin").exists())
        run("cmake", "-S", HERE / "consumer", "-B", self.scratch / "consumer", env=env)
        run("cmake", "--build", self.scratch / "consumer", env=env)

    def test_pip_builds_a_wheel_from_a_git_url_and_its_fixtures_serve_a_users_test(self):
        self.commit()
        url = documented("docs/python.md", r"pip install '(git\+[^']*)'")
        url = re.sub(r"https://[^#]*", f"file://{self.tree}", url)
        run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", self.scratch / "venv")
        python = [self.scratch / "venv/bin/python", "-m"]
        run(*python, "pip", "wheel", "--no-index", "--no-build-isolation", "--no-cache-dir", url, cwd=self.scratch,
            env=QUICK, timeout=BUILD_TIMEOUT_S)
        (wheel,) = self.scratch.glob("muster-*-cp310-abi3-linux_*.whl")
        shutil.rmtree(self.tree)
        run(*python, "pip", "install", "--no-index", wheel)
        self.assertTrue(list((self.scratch / "venv").rglob("muster/py.typed")))
        (self.scratch / "test_app.py").write_text(documented("docs/python.md", r"```python\n(def test_.*?)```"))
        agent = {"MUSTER_AGENT": SOURCE / "build/dev/bin/muster-agent"}
        self.assertIn("1 passed", run(*python, "pytest", "test_app.py", cwd=self.scratch, env=agent))

    def test_a_c_project_fetches_the_library_and_keeps_its_own_settings(self):
        self.commit()
        snippet = documented("docs/deploying.md", r"```cmake\n(.*?)```")
        snippet = re.sub(r"GIT_REPOSITORY \S+ GIT_TAG [^\s)]+", f"GIT_REPOSITORY file://{self.tree} GIT_TAG HEAD", snippet)
        project, build = self.scratch / "app", self.scratch / "app/build"
        project.mkdir()
        (project / "main.c").write_text("#include <muster.h>\nint main(void) { return *muster_version() == 0; }\n")
        (project / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(app C)\ninclude(CTest)\n"
            f"add_executable(app main.c)\n{snippet}install(TARGETS app)\n")
        run("cmake", "-S", project, "-B", build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *WITHOUT_OTHER_DEPENDENCIES)
        run("cmake", "--build", build, timeout=BUILD_TIMEOUT_S)
        run(build / "app")

        self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", (build / "CMakeCache.txt").read_text())
        self.assertIn("Total Tests: 0", run("ctest", "-N", cwd=build))
        compile_main = re.search(r'"command": "(.*main\.c)"', (build / "compile_commands.json").read_text())[1]
        self.assertNotRegex(compile_main, r" -(W|D|O|f|std)")
        run("cmake", "--install", build, "--prefix", self.scratch / "prefix")
        self.assertEqual([file.name for file in (self.scratch / "prefix").rglob("*") if file.is_file()], ["app"])


if __name__ == "__main__":
    unittest.main()
