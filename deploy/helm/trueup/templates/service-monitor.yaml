{{- if (.Values.serviceMonitor).enabled }}
{{- $it := list . "metrics" }}
apiVersion: v1
kind: Service
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  clusterIP: None
  # Pods that are not ready are scraped too, since their metrics matter most.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: trueup
    app.kubernetes.io/instance: {{ .Release.Name }}
  ports: [{name: admin, port: 8080, targetPort: admin}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
    {{- range $name, $value := .Values.serviceMonitor.labels }}
    {{ $name }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "trueup.selector" $it | nindent 6 }}
  endpoints: [{port: admin, interval: {{ quote .Values.serviceMonitor.interval }}}]
{{- end }}
