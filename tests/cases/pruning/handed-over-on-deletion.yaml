title: Deleting a Bundle hands an object to a Bundle of another namespace that declares it too
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: rota}, data: {shift: early}}
  - {live: configmap/rota, at: /metadata/uid, unchanged: true}
  - given:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}
  - kubectl: create serviceaccount trueup -n $NS-other
  - kubectl: create rolebinding other --clusterrole=cluster-admin --serviceaccount=$NS-other:trueup
  - kubectl: create -n $NS-other -f -
    stdin: {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: heir}, spec: {resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: rota, namespace: $NS}, data: {shift: late}}]}}
  - kubectl: wait -n $NS-other bundle/heir --for=condition=Synced=false --timeout=10s
  - kubectl: delete bundle/case --wait=false
  - {live: bundle/case, absent: true}
  - {live: configmap/rota, at: /data/shift, is: late}
  - {live: configmap/rota, at: /metadata/uid, unchanged: true}
