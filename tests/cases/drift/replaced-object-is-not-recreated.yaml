title: An object that somebody has replaced with one that cannot be changed is reported, and is not deleted
steps:
  - declare: &all
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf, annotations: {trueup.dev/recreate: "true"}}, data: {a: "1"}}
  - declare: *all
    options: {holds: [{kind: ConfigMap, name: conf, until: "2099-01-01T00:00:00Z"}]}
  - kubectl: replace --force -f -
    stdin: {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, immutable: true, data: {a: theirs}}
  - &same {live: configmap/conf, at: /metadata/uid, unchanged: true}
  - declare: *all
  - reports: {Synced: Immutable}
  - *same
