"""The Helm chart, installed on a real kube-apiserver, with its pods run in the image."""

import json
import shutil
import signal
import unittest

import yaml
from cluster import Cluster, Pod, SidecarWebhook
from harness import HERE, SOURCE, Case, Postgres, check_journey, eventually, four_letter_word, run

CHART = SOURCE / "helm/muster"
RULES = '[[rule]]\nuid = 1000\npath = "/"\naccess = "admin"\n'
# A pod's own init containers, and the order that they should have with the agent.
START_ORDERS = [([], ["muster-agent"]), (["init"], ["muster-agent", "init"]), (["proxy"], ["proxy", "muster-agent"]),
                (["init-1", "proxy-1", "init-2", "proxy-2", "init-3"],
                 ["init-1", "proxy-1", "init-2", "proxy-2", "muster-agent", "init-3"])]


def pod_spec(init_names):
    """A pod in which the init containers named proxy are sidecars."""
    return {"containers": [{"name": "app", "image": "app"}],
            "initContainers": [{"name": name, "image": name} | ({"restartPolicy": "Always"} if "proxy" in name else {})
                               for name in init_names]}


def start_order(spec):
    return [each["name"] for each in spec["initContainers"]]


class Values(Case):
    def test_the_chart_lints(self):
        run("helm", "lint", "--strict", CHART, "--set", "database.url=postgres://db/muster")

    def test_values_that_cannot_work_are_refused(self):
        for setting, reason in {"database.url=": "database.url is required", "database.url=sqlite:/a": "url",
                                "database.url=postgres://me:secret@db/muster": "use database.passwordSecret",
                                "database.url=postgres://db/muster?sslmode=disable": "database.tls",
                                "database.url=mysql://db/muster,database.tls.mode=verify-ca": "database.tls.caSecret",
                                "mode=both": "mode", "agent.namspace=a": "namspace", "node.hostPath=/run": "hostPath",
                                "agent.memory=lots": "memory", "agent.maxLogBytes=4": "maxLogBytes",
                                "zookeeper.root=zk": "root",
                                "mode=node,zookeeper.enabled=true,zookeeper.port=9477": "must differ"}.items():
            self.assertIn(reason, run("helm", "template", CHART, "--set", "database.url=postgres://db/muster", "--set",
                                      setting, status=1))

    def render(self, spec, **agent):
        """The spec that the template muster.pod makes of this one."""
        chart = self.scratch / "app"
        shutil.copytree(CHART, chart / "charts/muster", dirs_exist_ok=True)
        (chart / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
        (chart / "templates").mkdir(exist_ok=True)
        (chart / "templates/pod.yaml").write_text(
            '{{ include "muster.pod" (dict "muster" .Subcharts.muster "pod" (toYaml .Values.pod)) }}')
        values = {"pod": {"spec": spec}, "muster": {"database": {"url": "postgres://db/muster"}, "agent": agent}}
        return yaml.safe_load(run("helm", "template", chart, "-f", "-", input=json.dumps(values)))["spec"]

    def test_the_template_starts_the_agent_after_the_pods_sidecars(self):
        for own, wanted in START_ORDERS:
            self.assertEqual(start_order(self.render(pod_spec(own))), wanted)

    def test_the_wait_for_the_database_can_be_turned_off(self):
        self.assertIn("startupProbe", self.render(pod_spec([]))["initContainers"][0])
        self.assertNotIn("startupProbe", self.render(pod_spec([]), waitForDatabase=False)["initContainers"][0])

    def test_sizes_reach_the_agent(self):
        (agent,) = self.render(pod_spec([]), memory="1.5Gi", maxLogBytes=10_000_000_000)["initContainers"]
        self.assertLessEqual({"--memory=1.5Gi", "--max-log-bytes=10000000000"}, set(agent["args"]))


class Installed(Case):
    @classmethod
    def setUpClass(cls):
        cls.cluster = Cluster(cls.addClassCleanup)

    def prepare(self, namespace, level):
        """Gives values for a database that insists on TLS and a password, with Secrets for them."""
        self.database = database = Postgres(self, secure=True)
        self.cluster.kubectl("create", "namespace", namespace)
        self.cluster.kubectl("label", "namespace", namespace,
                             *(f"pod-security.kubernetes.io/{mode}={level}" for mode in ("enforce", "warn")))
        self.cluster.kubectl("create", "secret", "generic", "-n", namespace, "muster-database",
                             f"--from-literal=password={database.PASSWORD}", f"--from-file=ca.crt={database.certificate}")
        self.cluster.kubectl("create", "secret", "tls", "-n", namespace, "client", "--cert", database.certificate,
                             "--key", database.home / "data/server.key")
        return {"agent": {"config": RULES},
                "database": {"url": database.url, "passwordSecret": {"name": "muster-database"},
                             "tls": {"caSecret": {"name": "muster-database"}, "clientSecret": {"name": "client"}}}}

    def install(self, namespace, release, chart, values):
        self.cluster.helm("install", "-n", namespace, release, chart, "-f", "-", input=json.dumps(values))

    def install_example(self, namespace, values):
        example = shutil.copytree(SOURCE / "helm", self.scratch / "helm") / "examples/app"
        self.cluster.helm("dependency", "update", "--skip-refresh", example)
        self.install(namespace, "app", example, {"muster": values})

    def pod(self, namespace, kind, name):
        spec = self.cluster.get(namespace, kind, name)["spec"]
        template = spec["jobTemplate"]["spec"]["template"] if kind == "cronjob" else spec["template"]
        return Pod(self, self.cluster, self.cluster.admit(namespace, template))

    def test_the_template_gives_a_deployment_and_a_cron_job_restricted_sidecars(self):
        self.install_example("template", self.prepare("template", "restricted"))
        pod = self.pod("template", "deployment", "app-worker")
        sidecar = pod.spec["initContainers"][0]
        self.assertEqual((sidecar["name"], sidecar["restartPolicy"]), ("muster-agent", "Always"))
        self.assertNotIn("readinessProbe", sidecar)
        self.assertNotIn(self.database.PASSWORD, json.dumps(pod.manifest))

        agent = pod.start("muster-agent")
        eventually(lambda: pod.probe("livenessProbe"), "the liveness probe")
        self.assertFalse(pod.probe("startupProbe"), "the application waits for the database")
        self.database.start()
        eventually(lambda: pod.probe("startupProbe"), "the startup probe")
        worker = pod.start("worker")
        worker.wait_for("leading")
        check_journey(self, pod.run("worker", "/tests/journey"))
        worker.stop()

        self.database.stop()
        eventually(lambda: not pod.probe("startupProbe"), "the outage")
        self.assertTrue(pod.probe("livenessProbe"), "an outage restarts nothing")
        agent.send_signal(signal.SIGSTOP)
        self.assertFalse(pod.probe("livenessProbe"), "a stuck agent is restarted")
        agent.send_signal(signal.SIGCONT)
        self.assertEqual(agent.stop(), 0)
        self.assertIn("info", {json.loads(line)["level"] for line in agent.output().splitlines()})

        self.database.start()
        job = self.pod("template", "cronjob", "app-report")
        job.start_agent()
        self.assertEqual(job.run("report"), "reporting\n")

    def test_a_label_gives_a_pod_a_restricted_sidecar(self):
        values = self.prepare("label", "restricted") | {"sidecar": {"injectByLabel": True}, "image": {"pullSecrets": ["pull"]}}
        self.install("label", "muster", CHART, values)
        self.cluster.kubectl("apply", "-n", "label", "--warnings-as-errors", "-f", SOURCE / "helm/examples/labelled.yaml")
        template = self.cluster.get("label", "deployment", "web")["spec"]["template"]
        eventually(lambda: "initContainers" in self.cluster.admit("label", template)["spec"], "the policy")
        self.assertNotIn("initContainers", self.cluster.admit("label", {"spec": template["spec"]})["spec"])
        self.assertNotIn("initContainers", self.cluster.admit("default", template)["spec"])

        self.database.start()
        pod = self.pod("label", "deployment", "web")
        self.assertEqual(pod.manifest["metadata"]["labels"]["muster/agent"], "muster")
        pod.start_agent()
        pod.start("web")
        eventually(lambda: pod.manifest["metadata"]["name"] in pod.run("web", "muster", "ls", "/services/web"), "the key")

        # A pod's own init containers, volumes and fsGroup stay, and an ordinary init container can use the agent.
        spec = template["spec"]
        spec["containers"][0]["volumeMounts"] = [{"name": "own", "mountPath": "/own"}]
        spec |= {"volumes": [{"name": "own", "emptyDir": {}}], "initContainers": [spec["containers"][0] | {"name": "init"}]}
        spec["securityContext"]["fsGroup"] = 7
        spec = self.cluster.admit("label", template)["spec"]
        self.assertEqual([each["name"] for each in spec["initContainers"]], ["muster-agent", "init"])
        self.assertEqual([each["name"] for each in spec["initContainers"][1]["volumeMounts"]], ["own", "muster-socket"])
        self.assertEqual((spec["securityContext"]["fsGroup"], spec["imagePullSecrets"]), (7, [{"name": "pull"}]))

    def test_a_label_starts_the_agent_after_the_pods_sidecars_even_one_that_a_webhook_adds(self):
        self.cluster.kubectl("create", "namespace", "order")
        self.install("order", "muster", CHART, {"database": {"url": "postgres://db/muster"}, "sidecar": {"injectByLabel": True},
                                                "agent": {"waitForDatabase": False}})

        def admit(own):
            return self.cluster.admit("order", {"metadata": {"labels": {"muster/inject": "muster"}}, "spec": pod_spec(own)})["spec"]

        eventually(lambda: "initContainers" in admit([]), "the policy")
        self.assertNotIn("startupProbe", admit([])["initContainers"][0])
        for own, wanted in START_ORDERS:
            self.assertEqual(start_order(admit(own)), wanted)

        SidecarWebhook(self, self.cluster, "order", {"name": "mesh", "image": "mesh", "restartPolicy": "Always"})
        eventually(lambda: "mesh" in start_order(admit([])), "the webhook")
        spec = admit(["proxy"])
        self.assertEqual(start_order(spec), ["proxy", "mesh", "muster-agent"])
        self.assertEqual((len(spec["volumes"]), len(spec["containers"][0]["volumeMounts"])), (1, 1))

    def test_a_nodes_agent_serves_the_pods_that_have_its_group(self):
        self.install_example("node", self.prepare("node", "privileged") | {"mode": "node", "node": {"socketGroup": 4242}})
        self.database.start()
        node = self.pod("node", "daemonset", "app-muster")
        node.run("own-directory")
        agent = node.start_agent()
        self.assertTrue(node.probe("livenessProbe"))

        pod = self.pod("node", "deployment", "app-worker")
        self.assertEqual(list(pod.containers), ["worker"])
        worker = pod.start("worker")
        worker.wait_for("leading")
        self.assertEqual(agent.stop(), 0)
        node.run("own-directory")
        node.start_agent()
        check_journey(self, pod.run("worker", "/tests/journey"))
        self.assertEqual(worker.output().count("leading"), 1)
        worker.stop()

        del pod.security["supplementalGroups"]
        self.assertIn("denied", pod.run("worker", "sh", "-c", "! muster ls 2>&1").lower())

    def test_a_sidecar_serves_zookeepers_clients_on_loopback_alone(self):
        self.install_example("zk-sidecar", self.prepare("zk-sidecar", "restricted") | {"zookeeper": {"enabled": True}})
        self.database.start()
        self.pod("zk-sidecar", "deployment", "app-worker").start_agent()
        self.assertEqual((four_letter_word(2181, "isro"), four_letter_word(2181, "isro", "127.0.0.2")), ("rw", ""))

    def test_a_service_leads_the_namespaces_pods_to_the_nodes_zookeeper_ports(self):
        values = {"mode": "node", "zookeeper": {"enabled": True, "port": 2281}}
        self.install("zk-node", "muster", CHART, self.prepare("zk-node", "privileged") | values)
        self.database.start()
        node = self.pod("zk-node", "daemonset", "muster")
        node.run("own-directory")
        node.start_agent()
        ports = {each["name"]: each["containerPort"] for each in node.spec["containers"][0]["ports"]}
        service, policy = (self.cluster.get("zk-node", kind, "muster-zookeeper")["spec"] for kind in ("service", "networkpolicy"))
        for selector in service["selector"], policy["podSelector"]["matchLabels"]:
            self.assertLessEqual(selector.items(), node.manifest["metadata"]["labels"].items())
        self.assertEqual(four_letter_word(ports[service["ports"][0]["targetPort"]], "isro", "127.0.0.2"), "rw")
        self.assertEqual({ports[rule["ports"][0]["port"]]: rule.get("from") for rule in policy["ingress"]},
                         {2281: [{"podSelector": {}}], 9477: None})

    def test_the_pod_monitor_finds_the_agents_and_the_rules_are_the_alerts(self):
        text = self.cluster.helm("template", CHART, "--set", "database.url=mysql://db/muster,mode=node", "--set",
                                 "podMonitor.enabled=true,prometheusRule.enabled=true")
        specs = {each["kind"]: each["spec"] for each in yaml.safe_load_all(text)}
        pod, monitor = specs["DaemonSet"]["template"], specs["PodMonitor"]
        self.assertLessEqual(monitor["selector"]["matchLabels"].items(), pod["metadata"]["labels"].items())
        self.assertEqual(monitor["podMetricsEndpoints"][0]["port"], pod["spec"]["containers"][0]["ports"][0]["name"])
        self.assertEqual(specs["PrometheusRule"], yaml.safe_load((CHART / "alerts.yaml").read_text()))


if __name__ == "__main__":
    unittest.main()
