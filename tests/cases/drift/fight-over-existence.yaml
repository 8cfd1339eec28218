title: An object that is deleted again and again is contested, and its neighbour is still repaired at once
steps:
  - declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: target}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: calm}, data: {a: "1"}}]
  - {kubectl: delete configmap/target --ignore-not-found --wait=false, times: 10}
  - {reports: {Synced: Contested}, mentions: [target]}
  - kubectl: |-
      patch configmap/calm -p '{"data":{"a":"2"}}'
  - kubectl: |-
      wait configmap/calm --for=jsonpath={.data.a}=1 --timeout=3s
  - live: configmap/target
