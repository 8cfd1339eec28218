title: Deleting a Bundle of the same name from another namespace deletes only its own objects, even in this namespace
steps:
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: login}}
  - given:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}
  - kubectl: create serviceaccount trueup -n $NS-other
  - kubectl: create rolebinding other --clusterrole=cluster-admin --serviceaccount=$NS-other:trueup
  - {live: secret/login, at: /metadata/uid, unchanged: true}
  - kubectl: create -n $NS-other -f -
    stdin: {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: case}, spec: {resources: [{apiVersion: v1, kind: Secret, metadata: {name: visitor, namespace: $NS}}]}}
  - live: secret/visitor
  - quiet: true
  - live: secret/visitor
  - kubectl: delete -n $NS-other bundle/case --wait=false
  - {live: secret/visitor, absent: true}
  - {live: secret/login, at: /metadata/uid, unchanged: true}
