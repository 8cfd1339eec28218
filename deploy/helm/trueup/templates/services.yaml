{{- $nats := .Values.nats }}
{{- range $service := splitList " " (include "trueup.services" $) }}
{{- $it := list $ $service }}
{{- $values := include "trueup.values" $it | fromJson }}
{{- $isGateway := eq $service "gateway" }}
{{- $servesTls := and $isGateway $values.tlsSecret }}
{{- $servesHook := ($values.hook).enabled }}
{{- $autoscaled := dig "autoscaling" "enabled" false $values }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  {{- if not $autoscaled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "trueup.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "trueup.selector" $it | nindent 8 }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      {{- include "trueup.pod" $it | nindent 6 }}
      serviceAccountName: {{ include "trueup.name" $it }}
      automountServiceAccountToken: {{ ne $service "differ" }}
      containers:
        - name: {{ $service }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [trueup-{{ $service }}]
          env:
            {{- include "trueup.telemetry" $ | nindent 12 }}
            - name: TRUEUP_NATS_URL
              value: {{ $nats.externalUrl | default (printf "nats://%s.%s.svc:4222" (include "trueup.name" (list $ "nats")) $.Release.Namespace) | quote }}
            {{- if $nats.credsSecret }}
            - {name: TRUEUP_NATS_CREDS, value: /etc/trueup/creds/nats.creds}
            {{- else if or $nats.passwordsSecret (not $nats.externalUrl) }}
            - {name: TRUEUP_NATS_USER, value: {{ $service }}}
            - name: TRUEUP_NATS_PASSWORD
              {{- include "trueup.password" $it | nindent 14 }}
            {{- end }}
            {{- if $nats.clientCertSecret }}
            - {name: TRUEUP_NATS_CERT, value: /etc/trueup/client/tls.crt}
            - {name: TRUEUP_NATS_KEY, value: /etc/trueup/client/tls.key}
            {{- end }}
            {{- if $nats.tlsSecret }}
            - {name: TRUEUP_NATS_CA, value: /etc/trueup/tls/ca.crt}
            {{- end }}
            {{- if $isGateway }}
            - {name: TRUEUP_GATEWAY_ADDR, value: "[::]:7783"}
            - {name: TRUEUP_TRACE_URL, value: {{ quote $values.traceUrl }}}
            {{- end }}
            {{- if $servesTls }}
            - {name: TRUEUP_TLS_CERT, value: /etc/trueup/serving/tls.crt}
            - {name: TRUEUP_TLS_KEY, value: /etc/trueup/serving/tls.key}
            {{- end }}
            {{- if eq $service "fetcher" }}
            - {name: TRUEUP_RENDERER_URL, value: "http://{{ include "trueup.name" (list $ "renderer") }}.{{ $.Release.Namespace }}.svc:7784"}
            - {{ include "trueup.rendererToken" $ | indent 14 | trim }}
            {{- end }}
            {{- with $values.allowedUrls }}
            {{- $rules := list }}
            {{- range $namespace, $prefixes := . }}
            {{- range $prefixes }}
            {{- $rules = append $rules (printf "%s=%s" $namespace .) }}
            {{- end }}
            {{- end }}
            - {name: TRUEUP_ALLOWED_URLS, value: {{ join "," $rules | quote }}}
            {{- end }}
            {{- if $servesHook }}
            - {name: TRUEUP_HOOK_ADDR, value: "[::]:7785"}
            - name: TRUEUP_HOOK_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ required "fetcher.hook.enabled needs fetcher.hook.tokenSecret, a Secret with the key token" $values.hook.tokenSecret }}
                  key: token
            {{- end }}
            {{- with $.Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
            {{- if $isGateway }}
            - {name: api, containerPort: 7783}
            {{- end }}
            {{- if $servesHook }}
            - {name: hook, containerPort: 7785}
            {{- end }}
          {{- include "trueup.probes" $ | nindent 10 }}
          resources: {{ toJson $values.resources }}
          {{- include "trueup.containerSecurity" $it | nindent 10 }}
          volumeMounts:
            {{- if $nats.credsSecret }}
            - {name: creds, mountPath: /etc/trueup/creds, readOnly: true}
            {{- end }}
            {{- if $nats.clientCertSecret }}
            - {name: client, mountPath: /etc/trueup/client, readOnly: true}
            {{- end }}
            {{- if $nats.tlsSecret }}
            - {name: tls, mountPath: /etc/trueup/tls, readOnly: true}
            {{- end }}
            {{- if $servesTls }}
            - {name: serving, mountPath: /etc/trueup/serving, readOnly: true}
            {{- end }}
      volumes:
        {{- if $nats.credsSecret }}
        - {name: creds, secret: {secretName: {{ $nats.credsSecret }}, items: [{key: {{ $service }}.creds, path: nats.creds}]}}
        {{- end }}
        {{- if $nats.clientCertSecret }}
        - {name: client, secret: {secretName: {{ $nats.clientCertSecret | replace "{service}" $service }}}}
        {{- end }}
        {{- if $nats.tlsSecret }}
        - {name: tls, secret: {secretName: {{ $nats.tlsSecret }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- if $servesTls }}
        - {name: serving, secret: {secretName: {{ $values.tlsSecret }}}}
        {{- end }}
{{- if $isGateway }}
---
apiVersion: v1
kind: Service
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  selector: {{- include "trueup.selector" $it | nindent 4 }}
  ports: [{name: api, port: 7783, targetPort: api, appProtocol: {{ if $servesTls }}https{{ else }}kubernetes.io/h2c{{ end }}}]
{{- end }}
{{- if $servesHook }}
---
apiVersion: v1
kind: Service
metadata: {{- include "trueup.namespacedMetadata" (list $ "hook") | nindent 2 }}
spec:
  selector: {{- include "trueup.selector" $it | nindent 4 }}
  ports: [{name: hook, port: 7785, targetPort: hook, appProtocol: http}]
{{- end }}
---
{{ include "trueup.disruptionBudget" $it }}
{{- if $autoscaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "trueup.name" $it }}}
  minReplicas: {{ $values.replicas }}
  maxReplicas: {{ $values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $values.autoscaling.targetCPUUtilizationPercentage }}}}
{{- end }}
{{- end }}
