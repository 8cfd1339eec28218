title: Deleting a Bundle keeps the account of a Bundle that it declares until that one has deleted its own objects
steps:
  - declare:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: installer}}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: installer}, rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: installer}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: installer}
        subjects: [{kind: ServiceAccount, name: installer, namespace: $NS}]
      - apiVersion: trueup.dev/v1alpha1
        kind: Bundle
        metadata: {name: inner}
        spec:
          serviceAccountName: installer
          resources:
            - {apiVersion: v1, kind: ConfigMap, metadata: {name: base}}
            - {apiVersion: v1, kind: ConfigMap, metadata: {name: top, annotations: {trueup.dev/wave: "1"}}}
  - live: configmap/top
  - kubectl: patch configmap/top --type=merge --field-manager=archiver --patch-file=/dev/stdin
    stdin: {metadata: {finalizers: [example.com/archive]}}
  - kubectl: delete bundle/case --wait=false
  - {live: configmap/top, at: /metadata/deletionTimestamp}
  - live: rolebinding/installer
  - kubectl: patch configmap/top --type=merge --field-manager=archiver --patch-file=/dev/stdin
    stdin: {metadata: {finalizers: null}}
  - {live: configmap/base, absent: true}
  - {live: bundle/case, absent: true}
  - {live: serviceaccount/installer, absent: true}
