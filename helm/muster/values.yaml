# sidecar: an agent in each pod that asks for one. node: one agent on each node, shared through a host directory.
mode: sidecar

image:
  # Where you pushed the image that packaging/Dockerfile builds.
  repository: muster
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

database:
  # Required, as in postgres://muster@db.example.com/muster or mysql://muster@db.example.com/muster. No password.
  url: ""
  # The agent reads it as a file for each connection, so a new password needs no restart.
  passwordSecret:
    name: ""
    key: password
  tls:
    # verify-full checks the certificate's authority and name. verify-ca checks only its authority, and needs caSecret.
    # require encrypts but checks nothing, and disable is plain text.
    mode: verify-full
    # The authority that signed the server's certificate. With none, the public authorities are trusted.
    caSecret:
      name: ""
      key: ca.crt
    # A Secret of type kubernetes.io/tls, to log in with a certificate. Pods with no fsGroup are given one.
    clientSecret:
      name: ""

agent:
  # Muster's namespace, not Kubernetes's.
  namespace: default
  logFormat: json
  logLevel: info
  # For metrics and probes. A sidecar shares its pod's ports.
  port: 9477
  # Whether the pod's containers start only once the agent can write. Turn it off if the way to the database is through
  # one of them, such as a proxy that is not a native sidecar, or if they must start in an outage.
  waitForDatabase: true
  # The most space that the namespace's log may take in the database, as in 10Gi. If empty, 4Gi.
  maxLogBytes: ""
  # The memory that the agent may use, as in 1Gi. If empty, its container's limit, or with none, all that the node has.
  memory: ""
  # More flags, as in [--event-retention=6h].
  extraArgs: []
  # The text of a configuration file, for access rules. An agent reads it when it starts.
  config: ""

# Each agent holds the whole namespace in memory, in up to three eighths of its limit: 192Mi of this one. Past that, every
# agent of the namespace refuses writes that add to it. The request suits a small namespace; add your own's size to it.
# A CPU limit would delay heartbeats.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 512Mi

sidecar:
  # Adds the agent to each pod of this Kubernetes namespace that has the label muster/inject: RELEASE. The cluster must
  # serve MutatingAdmissionPolicy.
  injectByLabel: false

node:
  # The socket's directory on the node.
  hostPath: /run/muster-node
  # The socket's group. A pod needs it in supplementalGroups.
  socketGroup: 65532
  priorityClassName: ""
  nodeSelector: {}
  tolerations:
    - operator: Exists

# ZooKeeper's protocol. A sidecar serves it to its own pod, on 127.0.0.1. With mode: node, a Service leads to every agent.
zookeeper:
  enabled: false
  port: 2181
  # The subtree that ZooKeeper's clients see as /.
  root: /zk
  # With mode: node, who may connect, as the `from` of a NetworkPolicy. The port asks for no password. By default, the pods
  # of this Kubernetes namespace.
  allowFrom:
    - podSelector: {}

# These two need the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
