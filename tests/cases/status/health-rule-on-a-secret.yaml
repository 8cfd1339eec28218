title: A health rule that fails on a Secret's value does not put the value in the status
steps:
  - declare: [{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {key: private-words}}]
    options: {health: [{kind: Secret, healthy: "int(self.data.key) > 0"}]}
  - {reports: {Synced: InSync}, hides: [private-words, cHJpdmF0ZS13b3Jkcw]}
  - kubectl: |-
      patch secret/keys -p '{"data":{"key":"eA=="}}'
  - {live: secret/keys, at: /data/key, is: cHJpdmF0ZS13b3Jkcw==}
