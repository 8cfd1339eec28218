{{- $nats := .Values.nats }}
{{- $it := list . "nats" }}
{{- $name := include "trueup.name" $it }}
{{- $clustered := gt (int $nats.replicas) 1 }}
{{- if and $nats.externalUrl (not $nats.passwordsSecret) }}
{{- fail "nats.externalUrl needs nats.passwordsSecret: a Secret with the passwords of the users watcher, differ and applier" }}
{{- end }}
{{- if not $nats.passwordsSecret }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $name }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
data:
  {{- range list "watcher" "differ" "applier" "gateway" "cluster" }}
  {{ . }}: {{ dig "data" . (randAlpha 40 | b64enc) $existing }}
  {{- end }}
{{- end }}
{{- if not $nats.externalUrl }}
{{- $config := include "trueup.natsConfig" . }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
data:
  nats.conf: | {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "trueup.selector" $it | nindent 4 }}
  ports: [{name: client, port: 4222}, {name: cluster, port: 6222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $nats.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "trueup.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "trueup.selector" $it | nindent 8 }}
      annotations: {{ merge (dict "trueup.dev/config" (sha256sum $config)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "trueup.pod" $it | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ quote $nats.image }}
          command: [nats-server, --config, /etc/trueup/config/nats.conf, --http_port, "8222"]
          env:
            {{- range list "watcher" "differ" "applier" }}
            - name: {{ upper . }}_PASSWORD
              {{- include "trueup.password" (list $ .) | nindent 14 }}
            {{- end }}
            - name: GATEWAY_PASSWORD
              {{- /* With no gateway, its user gets a password that already allows more. */}}
              {{- include "trueup.password" (list $ (contains "gateway" (include "trueup.services" $) | ternary "gateway" "differ")) | nindent 14 }}
            {{- if $clustered }}
            - name: CLUSTER_PASSWORD
              {{- include "trueup.password" (list $ "cluster") | nindent 14 }}
            {{- range until (int $nats.replicas) }}
            - name: ROUTE_{{ . }}
              value: '"nats://route:$(CLUSTER_PASSWORD)@{{ $name }}-{{ . }}.{{ $name }}.{{ $.Release.Namespace }}.svc:6222"'
            {{- end }}
            {{- end }}
          ports: [{name: client, containerPort: 4222}, {name: cluster, containerPort: 6222}, {name: monitor, containerPort: 8222}]
          livenessProbe: {httpGet: {path: /healthz, port: monitor}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /healthz, port: monitor}, timeoutSeconds: 5, periodSeconds: 5}
          resources: {{ toJson $nats.resources }}
          {{- include "trueup.containerSecurity" $it | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/trueup/config, readOnly: true}
            {{- if $nats.tlsSecret }}
            - {name: tls, mountPath: /etc/trueup/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if $nats.tlsSecret }}
        - {name: tls, secret: {secretName: {{ $nats.tlsSecret }}}}
        {{- end }}
---
{{ include "trueup.disruptionBudget" $it }}
{{- end }}

{{- define "trueup.natsConfig" }}
{{- $tls := `tls { cert_file: "/etc/trueup/tls/tls.crt", key_file: "/etc/trueup/tls/tls.key", ca_file: "/etc/trueup/tls/ca.crt" }` }}
{{- .Files.Get "files/users.conf" }}
{{- if .Values.nats.tlsSecret }}
{{ $tls }}
{{- end }}
{{- if gt (int .Values.nats.replicas) 1 }}
cluster {
  name: trueup
  port: 6222
  no_advertise: true
  authorization { user: route, password: $CLUSTER_PASSWORD }
  routes: [
    {{- range until (int .Values.nats.replicas) }}
    $ROUTE_{{ . }}
    {{- end }}
  ]
  {{- if .Values.nats.tlsSecret }}
  {{ $tls }}
  {{- end }}
}
{{- end }}
{{- end }}
