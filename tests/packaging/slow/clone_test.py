"""The README's first command, in a fresh clone of what is committed."""

import unittest

from harness import HERE, SOURCE, Case, check_journey, run

BUILD_TIMEOUT_S = 3600


class Clone(Case):
    def test_the_readme_gives_dev_run(self):
        self.assertIn("./dev run", (SOURCE / "README.md").read_text())

    def test_dev_run_gives_an_agent_and_the_lines_to_reach_it(self):
        clone = self.scratch / "a clone"
        run("git", "-c", "safe.directory=*", "clone", SOURCE, clone)
        dev = self.start("./dev", "run", cwd=clone, env={"XDG_STATE_HOME": self.scratch / "state"})
        dev.wait_for("serving", BUILD_TIMEOUT_S)
        exports = [line for line in dev.output().splitlines() if line.startswith("export ")]
        check_journey(self, run("bash", "-ec", "\n".join([*exports, '"$0"']), HERE / "journey"))
        self.assertEqual(dev.stop(), 0)


if __name__ == "__main__":
    unittest.main()
