"""The alerts and the dashboard, on a real Prometheus that scrapes real agents."""

import json
import math
import os
import re
import signal
import unittest
import urllib.parse
from pathlib import Path

from harness import HERE, SOURCE, Case, eventually, fetch, free_port, run

BIN = Path(os.environ["MUSTER_BUILD_DIR"]) / "bin"
CHART = SOURCE / "helm/muster"
DASHBOARD = json.loads((CHART / "dashboard.json").read_text())


class Rules(unittest.TestCase):
    def test_the_alerts_fire_when_they_should(self):
        run("promtool", "test", "rules", HERE / "alerts_test.yaml")


class Prometheus(Case):
    def start_agent(self, name):
        port, socket = free_port(), self.scratch / f"{name}.sock"
        agent = self.start(BIN / "muster-agent", "--db", f"sqlite:{self.scratch}/muster.db", "--socket", socket,
                           "--metrics", port)
        eventually(lambda: fetch(port, "/readyz")[0] == 200, "an agent")
        return agent, port, [BIN / "muster", "--socket", socket]

    def start_prometheus(self, agent_ports):
        self.port = free_port()
        settings = self.scratch / "prometheus.yml"
        settings.write_text(json.dumps({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(CHART / "alerts.yaml")],
            "scrape_configs": [{"job_name": "agents",
                                "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in agent_ports]}]}]}))
        self.start("prometheus", f"--config.file={settings}", f"--storage.tsdb.path={self.scratch}/data",
                   f"--web.listen-address=127.0.0.1:{self.port}")
        eventually(lambda: fetch(self.port, "/-/ready")[0] == 200, "Prometheus")
        eventually(lambda: self.values("count(muster_info)") == [len(agent_ports)], "a scrape of each agent")

    def api(self, path, **parameters):
        status, body = fetch(self.port, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        self.assertEqual(status, 200, f"{parameters}: {body}")
        return json.loads(body)["data"]

    def values(self, query):
        """Fills in the variables as Grafana would."""
        query = query.replace("$job", "agents").replace("$__rate_interval", "5m")
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]

    def panel(self, title):
        [panel] = [each for each in DASHBOARD["panels"] if each["title"] == title]
        return [value for target in panel["targets"] for value in self.values(target["expr"])]

    def test_an_incident_shows_on_the_dashboard_and_in_the_alerts(self):
        _, port, muster = self.start_agent("survivor")
        doomed, doomed_port, doomed_muster = self.start_agent("doomed")
        self.start_prometheus([port, doomed_port])
        self.assertEqual(self.api("alerts")["alerts"], [])
        self.assertEqual(self.panel("Agents ready"), [2])
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", DASHBOARD["templating"]["list"][1]["query"]).groups()
        self.assertEqual(self.api(f"label/{label}/values", **{"match[]": metric}), ["agents"])

        self.start(*muster, "lock", "/stuck").wait_for("\n")
        self.start(*muster, "lock", "/stuck")
        self.start(*muster, "lock", "/evicted").wait_for("\n")
        run(*muster, "evict", "--lock", "/evicted")
        self.start(*doomed_muster, "lock", "/expired", "--session-timeout", "3s").wait_for("\n")
        doomed.stop(signal.SIGKILL)

        expected = {"MusterAgentSilent", "MusterSessionsExpired", "MusterSessionsEvicted"}
        eventually(lambda: expected <= {alert["labels"]["alertname"] for alert in self.api("alerts")["alerts"]}, expected)
        self.assertEqual(self.panel("Silent agents"), [1])
        self.assertEqual(self.panel("Locks"), [1, 1])
        self.assertGreater(self.panel("Longest wait for a lock")[0], 2)
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                values = self.values(target["expr"])
                self.assertTrue(values and all(map(math.isfinite, values)), f"{target['expr']} gives {values}")
        [group] = self.api("rules")["groups"]
        self.assertEqual({rule["health"] for rule in group["rules"]}, {"ok"})


if __name__ == "__main__":
    unittest.main()
