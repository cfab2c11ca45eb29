"""Curator's recipe tests. Each starts and stops servers of its own, which a stand-in class turns into agents."""

import collections
import concurrent.futures
import fnmatch
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

from tests.packaging.harness import run
from tests.zookeeper.servers import JAVA, PROGRAMS, class_path, start_database

JARS = class_path("curator-client", "curator-framework", "curator-recipes", "curator-test", "zookeeper", "slf4j-api",
                  "slf4j-nop", "guava", "junit-platform-console-standalone", "junit-jupiter-api", "mockito-core",
                  "byte-buddy", "objenesis", "commons-math")
# It injects its faults by replacing a class inside ZooKeeper's server.
LEFT_OUT = ["TestLeaderSelectorEdges"]
# The tests mostly sleep.
AT_ONCE = 3 * os.cpu_count()
# As in Curator's own build, since some of the tests depend on timing.
TRIES = 3


class Curator:
    def __init__(self, scope, store, work):
        self.scope = scope
        self.source = work / "curator"
        self.reports = work / f"curator-{store}"
        shutil.rmtree(self.reports, ignore_errors=True)
        self.classes = scope.scratch / "curator"
        self.properties = [f"-Djava.io.tmpdir={scope.scratch}"]
        sources = [*(self.source / "curator-recipes/src/test").rglob("*.java"),
                   *self.source.glob("*/src/test/**/TestCleanState.java")]
        if store != "zookeeper":
            assert store != "sqlite", "Curator's tests need a database that several agents can share"
            sources.append(Path(__file__).with_name("ZooKeeperServerEmbeddedAdapter.java"))
            self.properties += [f"-Dmuster.agent={PROGRAMS}/muster-agent", f"-Dmuster.db={start_database(scope, store)}"]
        run("javac", *(f"-J{flag}" for flag in JAVA[1:]), "-nowarn", "-proc:none", "-cp", JARS, "-d", self.classes, *sources)

    def test_classes(self):
        root = self.source / "curator-recipes/src/test/java"
        # The largest take the longest, so they start first.
        for file in sorted(root.rglob("Test*.java"), key=lambda file: -file.stat().st_size):
            text = file.read_text()
            has_tests = ("@Test" in text or " extends Test" in text) and f"abstract class {file.stem}" not in text
            if has_tests and file.stem not in LEFT_OUT:
                yield ".".join(file.relative_to(root).with_suffix("").parts)

    def launch(self, selectors, reports):
        """Gives the outcome of each method, and leaves the details in `reports`."""
        reports.mkdir(parents=True)
        with open(reports / "output.txt", "wb") as output:
            jvm = self.scope.start(*JAVA, *self.properties, "-cp", f"{self.classes}:{JARS}",
                                   "org.junit.platform.console.ConsoleLauncher", "--include-engine=junit-jupiter",
                                   "--config=junit.jupiter.execution.timeout.default=5m", f"--reports-dir={reports}",
                                   *selectors, stdout=output, stderr=output)
        jvm.wait()
        cases = ElementTree.parse(reports / "TEST-junit-jupiter.xml").iter("testcase")
        return {case.get("name").partition("(")[0]: outcome_of(case) for case in cases}

    def run_class(self, name, methods):
        short = name.rpartition(".")[2]
        outcomes = {}
        for attempt in range(1, TRIES + 1):
            selectors = [f"--select-method={name}#{method}" for method in methods] or [f"--select-class={name}"]
            for method, outcome in self.launch(selectors, self.reports / f"{short}-{attempt}").items():
                outcomes[method] = "passed on a later try" if outcome == "passed" and attempt > 1 else outcome
            methods = [method for method, outcome in outcomes.items() if outcome == "failed"]
            if not methods:
                break
        notes = "".join(f"\n    {method} {outcome}" for method, outcome in outcomes.items()
                        if outcome not in ("passed", "skipped"))
        print(f"  {short}: {summary(outcomes.values())}{notes}", flush=True)
        return outcomes.values()


def outcome_of(case):
    parts = {part.tag for part in case}
    return "failed" if parts & {"failure", "error"} else "skipped" if "skipped" in parts else "passed"


def summary(outcomes):
    return ", ".join(f"{count} {outcome}" for outcome, count in collections.Counter(outcomes).most_common())


def curator(scope, store, work, filters):
    """A filter is CLASS, with wildcards, or CLASS#METHOD."""
    suite = Curator(scope, store, work)
    chosen = collections.defaultdict(list)
    for name in suite.test_classes():
        for pattern, _, method in (each.partition("#") for each in filters or ["*"]):
            if fnmatch.fnmatch(name.rpartition(".")[2], pattern):
                chosen[name] += [method] if method else []
    with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes = [outcome for each in pool.map(suite.run_class, chosen, chosen.values()) for outcome in each]
    assert outcomes, "no test has such a name"
    assert "failed" not in outcomes, f"{summary(outcomes)}; the details are in {suite.reports}"
    return summary(outcomes)
