{{- define "app.reportPod" -}}
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: report
      image: {{ .Values.image }}
      # However many clusters have this CronJob, one of them runs the command each hour. The sidecar ends with it.
      command: [muster, lock, /cron/report, --once-per, 1h, --, echo, reporting]
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-report
spec:
  schedule: "5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        {{- include "muster.pod" (dict "muster" .Subcharts.muster "pod" (include "app.reportPod" .)) | nindent 8 }}
