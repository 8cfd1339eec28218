{{/* The services that run, separated by spaces. A Secret of the user's need not have a password for the gateway. */}}
{{- define "trueup.services" -}}
{{- $enabled := get (.Values.gateway | default (dict "enabled" false)) "enabled" -}}
watcher differ applier{{ if eq (toString $enabled) "auto" | ternary (not (or .Values.nats.passwordsSecret .Values.nats.credsSecret)) $enabled }} gateway{{ end }}
{{- end }}

{{/* Each of these takes a list: the root context, and the name of a component. */}}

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
