title: A keep mark that someone puts on the live object protects it, from pruning and from the Bundle's deletion
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: ledger}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: scratch}}
      - {apiVersion: v1, kind: Secret, metadata: {name: keys}}
  - kubectl: annotate configmap/ledger secret/keys helm.sh/resource-policy=keep
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: keys, labels: {release: second}}}
  - {live: configmap/scratch, absent: true}
  - live: configmap/ledger
  - kubectl: delete bundle/case --wait=false
  - {live: bundle/case, absent: true}
  - live: secret/keys
