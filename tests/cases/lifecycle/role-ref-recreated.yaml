title: A changed roleRef is immutable until recreate is asked for, and so is the data of an immutable Secret
steps:
  - declare:
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: staff}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: ann}]}
      - {apiVersion: v1, kind: Secret, metadata: {name: keys}, immutable: true, stringData: {key: first-value}}
  - quiet: true
  - declare:
      - &binding {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: staff}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: ann}]}
      - &keys {apiVersion: v1, kind: Secret, metadata: {name: keys}, immutable: true, stringData: {key: second-value}}
  - {reports: {Synced: Immutable}, mentions: [staff, keys, roleRef], hides: [second-value, c2Vjb25kLXZhbHVl]}
  - declare:
      - {<<: *binding, metadata: {name: staff, annotations: {trueup.dev/recreate: "true"}}}
      - {<<: *keys, metadata: {name: keys, annotations: {trueup.dev/recreate: "true"}}}
  - {live: rolebinding/staff, at: /roleRef/name, is: edit}
  - {live: secret/keys, at: /data/key, is: c2Vjb25kLXZhbHVl}
  - quiet: true
