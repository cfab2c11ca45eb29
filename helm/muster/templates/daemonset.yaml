{{- if eq .Values.mode "node" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "muster.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      muster/agent: {{ include "muster.name" . }}
  # Two agents cannot share a socket, so the old one goes first.
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        muster/agent: {{ include "muster.name" . }}
        {{- include "muster.labels" . | nindent 8 }}
      annotations:
        muster/config: {{ sha256sum .Values.agent.config | quote }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: {{ include "muster.user" . }}
      priorityClassName: {{ quote .Values.node.priorityClassName }}
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      initContainers:
        # The kubelet creates the directory for root alone to write in.
        - name: own-directory
          {{- include "muster.image" . | nindent 10 }}
          command: [chown, {{ include "muster.user" . | quote }}, /run/muster]
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {{ include "muster.socketMount" . | nindent 14 | trim }}
      containers:
        - {{ include "muster.container" . | nindent 10 | trim }}
      volumes: {{- include "muster.volumes" . | nindent 8 }}
{{- end }}
