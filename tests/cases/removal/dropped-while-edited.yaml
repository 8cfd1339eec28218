title: A field that was edited by hand during a suspension and dropped meanwhile goes on resuming
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1", b: "1"}}]
  - {declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1", b: "1"}}], options: {suspend: true}}
  - kubectl: |-
      patch configmap/conf -p '{"data":{"b":"2","c":"2"}}'
  - {declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1"}}], options: {suspend: true}}
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: "1"}}]
  - {live: configmap/conf, at: /data, is: {a: "1", c: "2"}}
