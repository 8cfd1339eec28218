{{/* The services on the bus, separated by spaces. A Secret of the user's need not have a password for the last two. */}}
{{- define "trueup.services" -}}
{{- $enabled := get (.Values.gateway | default (dict "enabled" false)) "enabled" -}}
watcher differ applier{{ if eq (toString $enabled) "auto" | ternary (not (or .Values.nats.passwordsSecret .Values.nats.credsSecret)) $enabled }} gateway{{ end }}
{{- $enabled = (include "trueup.values" (list . "fetcher") | fromJson).enabled }}
{{- if eq (toString $enabled) "auto" | ternary (not (or .Values.nats.passwordsSecret .Values.nats.externalUrl)) $enabled }} fetcher{{ end }}
{{- end }}

{{/* Not empty if the fetcher and the renderer run. */}}
{{- define "trueup.followsSources" -}}
{{ if contains "fetcher" (include "trueup.services" .) }}true{{ end }}
{{- end }}

{{/* `helm upgrade --reuse-values` leaves out the defaults that the installed chart did not have, so these repeat values.yaml. */}}
{{- define "trueup.newDefaults" -}}
fetcher:
  enabled: auto
  replicas: 2
  resources: {requests: {cpu: 20m, memory: 64Mi}, limits: {memory: 1Gi}}
renderer:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 4Gi}}
  cacheSize: 4Gi
  fetchMiB: 512
{{- end }}

{{- define "trueup.rendererToken" -}}
name: TRUEUP_RENDERER_TOKEN
valueFrom:
  secretKeyRef:
    name: {{ (.Values.renderer).tokenSecret | default (include "trueup.name" (list . "renderer")) }}
    key: token
{{- end }}

{{/* The variables for probes, logs and traces. */}}
{{- define "trueup.telemetry" -}}
- {name: TRUEUP_ADMIN_ADDR, value: "[::]:8080"}
- {name: TRUEUP_LOG_FORMAT, value: {{ quote .Values.log.format }}}
- {name: RUST_LOG, value: {{ quote .Values.log.level }}}
{{- if .Values.otlp.endpoint }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote .Values.otlp.endpoint }}}
- {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ quote .Values.otlp.protocol }}}
- {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
- {name: OTEL_TRACES_SAMPLER_ARG, value: {{ quote .Values.otlp.sampleRatio }}}
{{- end }}
{{- end }}

{{- define "trueup.probes" -}}
livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: admin}, timeoutSeconds: 5, periodSeconds: 5}
{{- end }}

{{/* Each of these takes a list: the root context, and the name of a component. */}}

{{/* Its values, as JSON. */}}
{{- define "trueup.values" -}}
{{- $values := get (include "trueup.newDefaults" . | fromYaml) (last .) | default dict }}
{{- range $name, $value := get (first .).Values (last .) | default dict }}
{{- $_ := set $values $name $value }}
{{- end }}
{{- toJson $values }}
{{- end }}

{{- define "trueup.name" -}}
{{ (first .).Release.Name | trunc 40 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "trueup.selector" -}}
app.kubernetes.io/name: trueup
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "trueup.metadata" -}}
name: {{ include "trueup.name" . }}
labels:
  {{- include "trueup.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "trueup.namespacedMetadata" -}}
namespace: {{ (first .).Release.Namespace }}
{{ include "trueup.metadata" . }}
{{- end }}

{{- define "trueup.password" -}}
valueFrom:
  secretKeyRef:
    name: {{ (first .).Values.nats.passwordsSecret | default (include "trueup.name" (list (first .) "nats")) }}
    key: {{ last . }}
{{- end }}

{{/* What all pods share. It meets the restricted Pod Security Standard. */}}
{{- define "trueup.pod" -}}
{{- $values := (first .).Values -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- if ne (toString $values.runAsUser) "auto" }}
  runAsUser: {{ $values.runAsUser | default 65532 | int }}
  runAsGroup: {{ $values.runAsUser | default 65532 | int }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "trueup.selector" . | nindent 8 }}
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
priorityClassName: {{ quote $values.priorityClassName }}
{{- end }}

{{- define "trueup.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "trueup.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "trueup.namespacedMetadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "trueup.selector" . | nindent 6 }}
{{- end }}
