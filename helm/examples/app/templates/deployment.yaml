{{- define "app.workerPod" -}}
metadata:
  labels:
    app: {{ .Release.Name }}-worker
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: worker
      image: {{ .Values.image }}
      # One replica at a time runs the command.
      command: [muster, elect, /leaders/worker, $(POD), --rejoin, --, sh, -c, "echo leading; exec sleep infinity"]
      env:
        - name: POD
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
spec:
  replicas: 3
  selector:
    matchLabels:
      app: {{ .Release.Name }}-worker
  template:
    {{- include "muster.pod" (dict "muster" .Subcharts.muster "pod" (include "app.workerPod" .)) | nindent 4 }}
