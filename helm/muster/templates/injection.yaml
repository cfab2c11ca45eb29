{{/* A value as a CEL literal. Kubernetes wants a literal's members to have one type, so each is made dynamic. */}}
{{- define "muster.cel" -}}
{{- $members := list }}
{{- if kindIs "map" . }}
  {{- range $key, $value := . }}
    {{- $members = append $members (printf "%q: dyn(%s)" $key (include "muster.cel" $value)) }}
  {{- end }}
  {{- printf "{%s}" (join ", " $members) }}
{{- else if kindIs "slice" . }}
  {{- range . }}{{ $members = append $members (printf "dyn(%s)" (include "muster.cel" .)) }}{{ end }}
  {{- printf "[%s]" (join ", " $members) }}
{{- else }}
  {{- toJson . }}
{{- end }}
{{- end }}

{{/* A mutation that adds `item` to the end of the spec's list `field`, or with `first` to its start. */}}
{{- define "muster.addTo" -}}
- patchType: JSONPatch
  jsonPatch:
    expression: >-
      variables.hasAgent ? [] :
      (has(object.spec.{{ .field }}) ? [] : [JSONPatch{op: "add", path: "/spec/{{ .field }}", value: []}]) +
      [JSONPatch{op: "add", path: "/spec/{{ .field }}/{{ if .first }}0{{ else }}-{{ end }}", value: {{ include "muster.cel" .item }}}]
{{- end }}

{{- if .Values.sidecar.injectByLabel }}
{{- if ne .Values.mode "sidecar" }}{{ fail "sidecar.injectByLabel needs mode: sidecar" }}{{ end }}
{{- $group := "admissionregistration.k8s.io" }}
{{- $version := .Capabilities.APIVersions.Has (printf "%s/v1/MutatingAdmissionPolicy" $group) | ternary "v1" "v1beta1" }}
{{- $name := printf "%s.%s" (include "muster.name" .) .Release.Namespace }}
{{- $mount := include "muster.cel" (include "muster.clientMount" . | fromYaml) }}
apiVersion: {{ $group }}/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # A webhook or another policy may add a sidecar later, and then the last mutation must run again.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    # The Secrets are in this namespace.
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    objectSelector:
      matchLabels: {muster/inject: {{ quote .Release.Name }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: hasAgent
      expression: 'object.spec.?initContainers.orValue([]).exists(container, container.name == "muster-agent")'
  mutations:
    {{- range list "containers" "initContainers" }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.hasAgent ? [] :
          object.spec.?{{ . }}.orValue([]).transformList(index, container, has(container.volumeMounts)
          ? JSONPatch{op: "add", path: "/spec/{{ . }}/" + string(index) + "/volumeMounts/-", value: {{ $mount }}}
          : JSONPatch{op: "add", path: "/spec/{{ . }}/" + string(index) + "/volumeMounts", value: [{{ $mount }}]})
    {{- end }}
    {{- range include "muster.volumes" . | fromYamlArray }}
    {{- include "muster.addTo" (dict "field" "volumes" "item" .) | nindent 4 }}
    {{- end }}
    {{- range .Values.image.pullSecrets }}
    {{- include "muster.addTo" (dict "field" "imagePullSecrets" "item" (dict "name" .)) | nindent 4 }}
    {{- end }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.hasAgent ? [] :
          [JSONPatch{op: "add", path: "/metadata/labels/muster~1agent", value: {{ include "muster.name" . | quote }}}]
    {{- if .Values.database.tls.clientSecret.name }}
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{securityContext: Object.spec.securityContext{
          fsGroup: object.spec.?securityContext.?fsGroup.orValue({{ include "muster.user" . }})}}}
    {{- end }}
    {{- $agent := include "muster.container" . | fromYaml }}
    {{- include "muster.addTo" (dict "field" "initContainers" "item" $agent "first" true) | nindent 4 }}
    # The agent starts after the pod's last sidecar, since it may reach the database through any of them.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "move",
          from: "/spec/initContainers/" + string(object.spec.initContainers.map(each, each.name).indexOf("muster-agent")),
          path: "/spec/initContainers/" + string(object.spec.initContainers.transformList(index, each,
          each.name == "muster-agent" || each.?restartPolicy.orValue("") == "Always", index).max())}]
---
apiVersion: {{ $group }}/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
