{{/*
Gives a pod an agent: a sidecar or its node's, as the mode says. Every container finds the socket in the usual place.
`pod` is the text of a pod template, with its metadata and spec.

  template:
    {{- include "muster.pod" (dict "muster" .Subcharts.muster "pod" (include "app.pod" .)) | nindent 4 }}
*/}}
{{- define "muster.pod" -}}
{{- $muster := required "muster.pod needs the chart's context, as in (dict \"muster\" .Subcharts.muster ...)" .muster }}
{{- $values := $muster.Values }}
{{- $pod := fromYaml .pod }}
{{- $spec := required (printf "muster.pod needs a pod template with a spec. %s" ($pod.Error | default "")) $pod.spec }}
{{- $security := $spec.securityContext | default dict }}

{{- range concat $spec.containers ($spec.initContainers | default list) }}
  {{- $_ := set . "volumeMounts" (append (.volumeMounts | default list) (include "muster.clientMount" $muster | fromYaml)) }}
{{- end }}

{{- $volumes := list (include "muster.socketVolume" $muster | fromYaml) }}
{{- if eq $values.mode "sidecar" }}
  {{- $volumes = include "muster.volumes" $muster | fromYamlArray }}
  {{- /* The agent starts after the pod's last sidecar, since it may reach the database through any of them. */}}
  {{- $before := list }}
  {{- $after := list }}
  {{- range $spec.initContainers }}
    {{- $after = append $after . }}
    {{- if eq (.restartPolicy | default "") "Always" }}
      {{- $before = concat $before $after }}
      {{- $after = list }}
    {{- end }}
  {{- end }}
  {{- $_ := set $spec "initContainers" (concat $before (list (include "muster.container" $muster | fromYaml)) $after) }}
  {{- $_ := merge $pod (dict "metadata" (dict "labels" (dict "muster/agent" (include "muster.name" $muster)))) }}
  {{- range $values.image.pullSecrets }}
    {{- $_ := set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) (dict "name" .) | uniq) }}
  {{- end }}
  {{- if and $values.database.tls.clientSecret.name (not (hasKey $security "fsGroup")) }}
    {{- $_ := set $security "fsGroup" (include "muster.user" $muster | int) }}
  {{- end }}
{{- else }}
  {{- $_ := set $security "supplementalGroups" (append ($security.supplementalGroups | default list) (int $values.node.socketGroup)) }}
{{- end }}

{{- $_ := set $spec "volumes" (concat ($spec.volumes | default list) $volumes) }}
{{- $_ := set $spec "securityContext" $security }}
{{- toYaml $pod }}
{{- end }}
