title: A ConfigMap that someone edits and makes immutable is reported, and recreated once that is asked for
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1"}}]
  - kubectl: |-
      patch configmap/conf -p '{"immutable":true,"data":{"a":"2"}}'
  - {reports: {Synced: Immutable}, mentions: [conf]}
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf, annotations: {trueup.dev/recreate: "true"}}, data: {a: "1"}}]
  - {live: configmap/conf, at: /data/a, is: "1"}
  - quiet: true
