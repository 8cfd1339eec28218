{{- $nats := .Values.nats }}
{{- $it := list . "nats" }}
{{- $name := include "trueup.name" $it }}
{{- $clustered := gt (int $nats.replicas) 1 }}
{{- if and $nats.externalUrl (not (or $nats.passwordsSecret $nats.credsSecret $nats.clientCertSecret)) }}
{{- fail "nats.externalUrl needs nats.passwordsSecret, a Secret with the passwords of the users watcher, differ and applier, or else nats.credsSecret or nats.clientCertSecret" }}
{{- end }}
{{- if and (not $nats.externalUrl) (or $nats.credsSecret $nats.clientCertSecret) }}
{{- fail "nats.credsSecret and nats.clientCertSecret are for a NATS of your own; set nats.externalUrl" }}
{{- end }}
{{- if and $nats.passwordsSecret (not $nats.externalUrl) }}
{{- range $key, $encoded := (lookup "v1" "Secret" .Release.Namespace $nats.passwordsSecret).data }}
{{- if and (has $key (splitList " " (include "trueup.services" $))) (contains "'" (b64dec $encoded)) }}
{{- fail (printf "the password %s of the Secret %s holds an apostrophe, which NATS cannot read; choose another" $key $nats.passwordsSecret) }}
{{- end }}
{{- if and $clustered (eq $key "cluster") (not (regexMatch "^[-A-Za-z0-9._~!$&()*+,;=:@]+$" (b64dec $encoded))) }}
{{- fail (printf "the password cluster of the Secret %s goes into a URL; use letters and digits" $nats.passwordsSecret) }}
{{- end }}
{{- end }}
{{- end }}
{{- if not (or $nats.passwordsSecret $nats.externalUrl) }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $name }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
data:
  {{- range list "watcher" "differ" "applier" "gateway" "fetcher" "cluster" }}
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
  reloading.sh: | {{- .Files.Get "files/reloading.sh" | nindent 4 }}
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
          command:
            {{- /* Only the Alpine images of NATS have a shell. */}}
            {{- if and $nats.tlsSecret (contains "alpine" $nats.image) }}
            {{- toYaml (list "sh" "/etc/trueup/config/reloading.sh" "/etc/trueup/tls") | nindent 12 }}
            {{- end }}
            {{- toYaml (list "nats-server" "--config" "/etc/trueup/config/nats.conf" "--http_port" "8222") | nindent 12 }}
          env:
            {{- /* The user of a service that does not run gets a password that already allows more. */}}
            {{- $keys := dict "gateway" "differ" "fetcher" "differ" }}
            {{- range splitList " " (include "trueup.services" $) }}
            {{- $_ := set $keys . . }}
            {{- end }}
            {{- if $clustered }}
            {{- $_ := set $keys "cluster" "cluster" }}
            {{- end }}
            {{- range $user, $key := $keys }}
            - name: {{ upper $user }}_SECRET
              {{- include "trueup.password" (list $ $key) | nindent 14 }}
            {{- /* NATS reads a variable as a piece of its configuration, so the password needs quotes. */}}
            - name: {{ upper $user }}_PASSWORD
              value: "'$({{ upper $user }}_SECRET)'"
            {{- end }}
            {{- if $clustered }}
            {{- range until (int $nats.replicas) }}
            - name: ROUTE_{{ . }}
              value: '"nats://route:$(CLUSTER_SECRET)@{{ $name }}-{{ . }}.{{ $name }}.{{ $.Release.Namespace }}.svc:6222"'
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
