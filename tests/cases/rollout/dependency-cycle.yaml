title: A Bundle that depends on itself writes and prunes nothing
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {v: one}}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
    options: {dependsOn: [{name: case}]}
  - {reports: {RolledOut: Refused, Synced: Invalid}, mentions: [cycle]}
  - {live: configmap/conf, at: /data/v, is: one}
  - {live: configmap/old, at: /data/v, is: one}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
  - {live: configmap/conf, at: /data/v, is: two}
  - {live: configmap/old, absent: true}
