title: A Bundle whose only permissions come from a role and a binding that it declares deletes all else first, and goes
steps:
  - given: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: narrow}}]
  - declare: &all
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: narrow, annotations: {trueup.dev/wave: "1"}}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: narrow, annotations: {trueup.dev/wave: "2"}}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: narrow}
        subjects: [{kind: ServiceAccount, name: narrow}]
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}
  - reports: {Synced: InSync}
  - declare: *all
    options: {serviceAccountName: narrow}
  - reports: {Synced: InSync}
  - kubectl: delete bundle/case --timeout=20s
  - {live: configmap/conf, absent: true}
  - {live: serviceaccount/app, absent: true}
  - {live: rolebinding/narrow, absent: true}
