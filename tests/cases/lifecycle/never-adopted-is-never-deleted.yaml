title: A StorageClass that a Bundle could never make its own is not deleted with that Bundle
steps:
  - given:
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: disk.example.com, parameters: {tier: fast}}
  - declare:
      - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: disk.example.com, parameters: {tier: slow}}
  - reports: {Synced: Immutable}
  - kubectl: delete bundle/case --wait=false
  - {live: bundle/case, absent: true}
  - {live: storageclass/$NS, at: /parameters/tier, is: fast}
