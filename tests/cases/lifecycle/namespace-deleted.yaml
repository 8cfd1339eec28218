title: A Bundle whose account has lost its rights does not keep its namespace from being deleted
steps:
  - given:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-b}}
  - kubectl: |-
      create serviceaccount trueup -n $NS-b
  - kubectl: |-
      create clusterrolebinding $NS-b --clusterrole=cluster-admin --serviceaccount=$NS-b:trueup
  - kubectl: create -n $NS-b -f -
    stdin: {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: tenant}, spec: {resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: near}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: $NS}}]}}
  - live: configmap/far
  - kubectl: |-
      delete clusterrolebinding $NS-b
  - kubectl: |-
      delete namespace $NS-b --timeout=40s
