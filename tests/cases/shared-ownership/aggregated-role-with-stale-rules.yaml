title: An aggregated ClusterRole exported with stale rules follows its parts through a release
steps:
  - declare:
      - &whole
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: $NS-whole}
        aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}
        rules: [{apiGroups: [""], resources: [endpoints], verbs: [get]}]
      - &part {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-part, labels: {part-of: $NS}}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  - {live: clusterrole/$NS-whole, at: /rules/0/resources, is: [pods]}
  - declare:
      - {<<: *whole, metadata: {name: $NS-whole, labels: {release: second}}}
      - {<<: *part, rules: [{apiGroups: [""], resources: [services], verbs: [get]}]}
  - {live: clusterrole/$NS-whole, at: /rules, is: [{apiGroups: [""], resources: [services], verbs: [get]}]}
  - {live: clusterrole/$NS-whole, at: /metadata/labels/release, is: second}
  - quiet: true
