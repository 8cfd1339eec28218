{{- range $service := splitList " " (include "trueup.services" $) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "trueup.namespacedMetadata" (list $ $service) | nindent 2 }}
automountServiceAccountToken: {{ ne $service "differ" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "trueup.metadata" (list . "watcher") | nindent 2 }}
rules:
  # A Bundle may name any kind.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch, get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "trueup.metadata" (list . "applier") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
  - {apiGroups: [trueup.dev], resources: [bundles], verbs: [get, list, watch, patch]}
  - {apiGroups: [trueup.dev], resources: [bundles/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # Before a delete, the applier checks that the Bundle is not being deleted only because its CRD is.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [bundles.trueup.dev], verbs: [get]}
{{- if contains "gateway" (include "trueup.services" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "trueup.metadata" (list . "gateway") | nindent 2 }}
rules:
  - {apiGroups: [trueup.dev], resources: [bundles], verbs: [list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
{{- if include "trueup.followsSources" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "trueup.metadata" (list . "fetcher") | nindent 2 }}
rules:
  - {apiGroups: [trueup.dev], resources: [bundles], verbs: [get, list, watch, patch]}
  # Revisions are stored in Secrets.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
  # It sees as itself that credentials or variables have changed, and reads them as the Bundle's account.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
{{- end }}
{{- range $service := without (splitList " " (include "trueup.services" $)) "differ" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "trueup.metadata" (list $ $service) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "trueup.name" (list $ $service) }}}
subjects: [{kind: ServiceAccount, namespace: {{ $.Release.Namespace }}, name: {{ include "trueup.name" (list $ $service) }}}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: trueup-system
  {{- include "trueup.metadata" (list . "sealing-key") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [trueup-sealing-key], verbs: [list, watch]}
  # The applier creates the sealing key when there is none. RBAC cannot limit a create to one name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: trueup-system
  {{- include "trueup.metadata" (list . "sealing-key") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "trueup.name" (list . "sealing-key") }}}
subjects: [{kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: {{ include "trueup.name" (list . "applier") }}}]
---
# `view` gets nothing, since a Bundle may hold a Secret inline.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "trueup.metadata" (list . "edit-bundles") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [trueup.dev], resources: [bundles], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
---
# The permissions that a user of the gateway needs. The chart binds them to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "trueup.metadata" (list . "read-bundles") | nindent 2 }}
rules:
  - {apiGroups: [trueup.dev], resources: [bundles], verbs: [get, list, watch]}
