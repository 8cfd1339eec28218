title: An ignored Secret key that someone changes or deletes stays so through a release, and is set again at re-creation
steps:
  - declare: [{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: one, b: one, c: one}}]
    options: &ignore {ignore: [{kind: Secret, paths: [/data/a, /data/b]}]}
  - kubectl: |-
      patch secret/keys -p '{"data":{"a":"eA==","b":null}}'
  - declare: [{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: two, b: two, c: two}}]
    options: *ignore
  - {live: secret/keys, at: /data, is: {a: eA==, c: dHdv}}
  - kubectl: |-
      delete secret/keys
  - {live: secret/keys, at: /data, is: {a: dHdv, b: dHdv, c: dHdv}}
  - quiet: true
