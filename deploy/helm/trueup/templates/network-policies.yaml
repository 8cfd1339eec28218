{{- if .Values.networkPolicy.enabled }}
{{- range $service := splitList " " (include "trueup.services" $) }}
{{- $it := list $ $service }}
{{- /* Egress is limited only for the differ, and only with the chart's own NATS and no collector: no other destinations are known here. */}}
{{- $confined := and (eq $service "differ") (not $.Values.nats.externalUrl) (not $.Values.otlp.endpoint) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "trueup.selector" $it | nindent 6 }}
  policyTypes: [Ingress{{ if $confined }}, Egress{{ end }}]
  ingress:
    - ports: [{port: admin}]
    {{- if eq $service "gateway" }}
    - ports: [{port: api}]
      from: {{ toJson $.Values.gateway.allowFrom }}
    {{- end }}
  {{- if $confined }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 4222}]
      to:
        - podSelector:
            matchLabels: {{- include "trueup.selector" (list $ "nats") | nindent 14 }}
  {{- end }}
{{- end }}
{{- if not .Values.nats.externalUrl }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "trueup.namespacedMetadata" (list . "nats") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "trueup.selector" (list . "nats") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: client}]
      from:
        {{- range splitList " " (include "trueup.services" $) }}
        - podSelector:
            matchLabels: {{- include "trueup.selector" (list $ .) | nindent 14 }}
        {{- end }}
    - ports: [{port: cluster}]
      from:
        - podSelector:
            matchLabels: {{- include "trueup.selector" (list . "nats") | nindent 14 }}
{{- end }}
{{- end }}
