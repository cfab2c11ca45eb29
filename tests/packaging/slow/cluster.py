"""A real kube-apiserver, and in place of the kubelet that it lacks, a small runner of the pods that it admits."""

import base64
import http.server
import json
import os
import re
import ssl
import tempfile
import threading
from pathlib import Path

from container import IMAGE_CONFIG, IMAGE_ROOT, inside
from harness import VERSION, Process, eventually, fetch, free_port, make_certificate, run


class Cluster:
    def __init__(self, add_cleanup):
        scratch = tempfile.TemporaryDirectory()
        add_cleanup(scratch.cleanup)
        home = Path(scratch.name)
        etcd, peer, port = (f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port())
        token = os.urandom(16).hex()
        (home / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", home / "key")
        add_cleanup(Process("etcd", "--data-dir", home / "etcd", "--listen-client-urls", etcd, "--advertise-client-urls",
                            etcd, "--listen-peer-urls", peer).close)
        server = Process(
            "kube-apiserver", f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none", f"--secure-port={port}", "--cert-dir=.", "--token-auth-file=tokens",
            "--service-account-key-file=key", "--service-account-signing-key-file=key", "--service-account-issuer=test",
            "--disable-admission-plugins=ServiceAccount", "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true", cwd=home)
        add_cleanup(server.close)

        self.env = {"KUBECONFIG": home / "config", "HOME": home}
        self.kubectl("config", "set-cluster", "test", f"--server=https://127.0.0.1:{port}",
                     f"--certificate-authority={home}/apiserver.crt")
        self.kubectl("config", "set-credentials", "admin", f"--token={token}")
        self.kubectl("config", "set-context", "test", "--cluster=test", "--user=admin")
        self.kubectl("config", "use-context", "test")

        def ready():
            assert server.poll() is None, server.output()
            return run("sh", "-c", "kubectl get --raw /readyz || true", env=self.env) == "ok"

        eventually(ready, "kube-apiserver")

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.env, **options)

    def helm(self, *arguments, **options):
        return run("helm", *arguments, env=self.env, **options)

    def get(self, namespace, kind, name):
        return json.loads(self.kubectl("get", "-n", namespace, kind, name, "-o", "json"))

    def admit(self, namespace, template):
        """The pod that a controller would get from this template, after admission."""
        pod = {"apiVersion": "v1", "kind": "Pod", "spec": template["spec"],
               "metadata": template.get("metadata", {}) | {"generateName": "pod-", "namespace": namespace}}
        return json.loads(self.kubectl("create", "--dry-run=server", "--warnings-as-errors", "-o", "json", "-f", "-",
                                       input=json.dumps(pod)))


class SidecarWebhook:
    """Adds a container to the end of each pod's init containers in one namespace, as a service mesh might."""

    def __init__(self, case, cluster, namespace, container):
        patch = json.dumps([{"op": "add", "path": "/spec/initContainers/-", "value": container}])

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                review["response"] = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch",
                                      "patch": base64.b64encode(patch.encode()).decode()}
                body = json.dumps(review).encode()
                self.send_response_only(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        key, certificate = case.scratch / "webhook.key", case.scratch / "webhook.crt"
        make_certificate(key, certificate)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        server = case.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        case.addCleanup(server.shutdown)

        webhook = {"name": "mesh.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
                   "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                   "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
                   "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}",
                                    "caBundle": base64.b64encode(certificate.read_bytes()).decode()}}
        cluster.kubectl("create", "-f", "-", input=json.dumps({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": namespace}, "webhooks": [webhook]}))


class Pod:
    """Runs a pod's containers in the image, with the manifest's arguments, environment, users and volumes."""

    def __init__(self, case, cluster, manifest):
        self.case, self.cluster, self.manifest, self.spec = case, cluster, manifest, manifest["spec"]
        self.containers = {each["name"]: each for each in self.spec.get("initContainers", []) + self.spec["containers"]}
        self.security = self.spec["securityContext"]
        self.volumes = {volume["name"]: self.make_volume(volume) for volume in self.spec["volumes"]}

    def make_volume(self, volume):
        if "hostPath" in volume:
            folder = Path(f"{self.case.scratch}/node{volume['hostPath']['path']}")
            folder.mkdir(0o755, parents=True, exist_ok=True)
            return folder
        folder = Path(tempfile.mkdtemp(dir=self.case.scratch))
        folder.chmod(0o777)
        for source in volume.get("projected", {}).get("sources", []):
            ((kind, reference),) = source.items()
            data = self.cluster.get(self.manifest["metadata"]["namespace"], kind, reference["name"])["data"]
            for item in reference.get("items") or [{"key": key, "path": key} for key in data]:
                file, content = folder / item["path"], data[item["key"]]
                file.write_bytes(base64.b64decode(content) if kind == "secret" else content.encode())
                file.chmod(item.get("mode", volume["projected"]["defaultMode"]))
                os.chown(file, 0, self.security.get("fsGroup", 0))
        return folder

    def command_line(self, name, *instead):
        container = self.containers[name]
        assert container["image"] == f"muster:{VERSION}"
        image = json.loads(IMAGE_CONFIG.read_text())
        fields = {"metadata.name": self.manifest["metadata"]["name"], "status.podIP": "127.0.0.1"}
        env = {each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
               for each in container.get("env", [])}
        words = instead or container.get("command", image["Entrypoint"]) + container.get("args", [])
        security = self.security | container["securityContext"]
        mounts = {kind: {each["mountPath"]: self.volumes[each["name"]] for each in container["volumeMounts"]
                         if each.get("readOnly", False) == (kind == "readable")} for kind in ("readable", "writable")}
        return inside(
            IMAGE_ROOT, *(re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word) for word in words),
            env=dict(each.split("=", 1) for each in image["Env"]) | env,
            user=f"{security['runAsUser']}:{security.get('runAsGroup', 0)}",
            groups=security.get("supplementalGroups", []) + ([security["fsGroup"]] if "fsGroup" in security else []),
            capabilities=security["capabilities"].get("add", []), read_only=security["readOnlyRootFilesystem"], **mounts)

    def start(self, name):
        return self.case.start(*self.command_line(name))

    def run(self, name, *instead, **options):
        return run(*self.command_line(name, *instead), **options)

    def probe(self, kind):
        """Whether the agent passes."""
        probe = self.containers["muster-agent"][kind]
        return fetch(probe["httpGet"]["port"], probe["httpGet"]["path"], timeout=probe["timeoutSeconds"])[0] == 200

    def start_agent(self):
        agent = self.start("muster-agent")
        eventually(lambda: self.probe("startupProbe") or agent.poll() is not None, "the startup probe")
        assert agent.poll() is None, agent.output()
        return agent
