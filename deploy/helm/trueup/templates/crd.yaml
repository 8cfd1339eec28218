{{- /*
Helm deletes what leaves a release, unless it is marked to be kept. It also refuses what exists without being its own,
so a CRD, policy or namespace from `trueup install` is left to that command.
*/}}
{{- $crd := .Files.Get "files/crd.json" | fromJson }}
{{- $objects := prepend (.Files.Get "files/policy.json" | fromJsonArray) $crd }}
{{- if ne .Release.Namespace "trueup-system" }}
{{- $objects = append $objects (dict "apiVersion" "v1" "kind" "Namespace" "metadata" (dict "name" "trueup-system")) }}
{{- end }}
{{- range $objects }}
{{- $existing := lookup .apiVersion .kind "" .metadata.name }}
{{- if or (not $existing) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing) $.Release.Name) }}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
