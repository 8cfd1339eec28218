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
    {{- if and (eq $service "fetcher") (($.Values.fetcher).hook).enabled }}
    - ports: [{port: hook}]
      from: {{ $.Values.fetcher.hook.allowFrom | default list | toJson }}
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
{{- if include "trueup.followsSources" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "trueup.namespacedMetadata" (list . "renderer") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "trueup.selector" (list . "renderer") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: admin}]
    - ports: [{port: render}]
      from:
        - podSelector:
            matchLabels: {{- include "trueup.selector" (list . "fetcher") | nindent 14 }}
  # A repository may be anywhere but at a link-local or metadata address. The policy of NATS keeps the renderer off the bus.
  egress:
    # A node's DNS cache often has a link-local address.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16, 100.100.100.200/32, 168.63.129.16/32]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10", "64:ff9b::a9fe:0/112", "fd00:ec2::/32", "fd20:ce::254/128"]}
        # With some network plugins, an ipBlock matches no pod.
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [trueup, nats]}]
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
