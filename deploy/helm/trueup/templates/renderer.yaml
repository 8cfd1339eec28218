{{- /* The renderer reads what repositories hold, so it gets no token, nothing of the bus, and not the others' extraEnv. */}}
{{- if include "trueup.followsSources" . }}
{{- $it := list . "renderer" }}
{{- $name := include "trueup.name" $it }}
{{- $values := include "trueup.values" $it | fromJson }}
{{- /* ssh needs an entry in /etc/passwd. The image has one for 65532, and OpenShift adds one for the user that it chooses. */}}
{{- $user := .Values.runAsUser | default 65532 }}
{{- $needsPasswd := and (ne (toString $user) "auto") (ne (int $user) 65532) }}
{{- if not $values.tokenSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlpha 40 | b64enc) (lookup "v1" "Secret" .Release.Namespace $name) }}
{{- end }}
{{- if $needsPasswd }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
data:
  passwd: |
    trueup:x:{{ int $user }}:{{ int $user }}::/nonexistent:/bin/sh
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "trueup.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "trueup.selector" $it | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "trueup.pod" $it | nindent 6 }}
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      # The pod's pause process then reaps what a killed git leaves behind.
      shareProcessNamespace: true
      containers:
        - name: renderer
          image: "{{ ($values.image).repository | default (printf "%s-renderer" .Values.image.repository) }}:{{ ($values.image).tag | default .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [trueup-renderer]
          env:
            {{- include "trueup.telemetry" . | nindent 12 }}
            - {name: TRUEUP_RENDERER_ADDR, value: "[::]:7784"}
            - {{ include "trueup.rendererToken" . | indent 14 | trim }}
            - {name: TRUEUP_FETCH_MIB, value: {{ int $values.fetchMiB | quote }}}
            {{- with $values.deniedNetworks }}
            - {name: TRUEUP_DENIED_NETWORKS, value: {{ join "," . | quote }}}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports: [{name: admin, containerPort: 8080}, {name: render, containerPort: 7784}]
          {{- include "trueup.probes" . | nindent 10 }}
          resources: {{ toJson $values.resources }}
          {{- include "trueup.containerSecurity" $it | nindent 10 }}
          volumeMounts:
            - {name: cache, mountPath: /tmp}
            {{- if $needsPasswd }}
            - {name: passwd, mountPath: /etc/passwd, subPath: passwd, readOnly: true}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {sizeLimit: {{ quote $values.cacheSize }}}}
        {{- if $needsPasswd }}
        - {name: passwd, configMap: {name: {{ $name }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "trueup.namespacedMetadata" $it | nindent 2 }}
spec:
  # The fetcher stays with the replica that has its repositories already.
  sessionAffinity: ClientIP
  selector: {{- include "trueup.selector" $it | nindent 4 }}
  ports: [{name: render, port: 7784, targetPort: render, appProtocol: http}]
---
{{ include "trueup.disruptionBudget" $it }}
{{- end }}
