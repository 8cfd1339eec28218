title: A Secret key given in both data and stringData, an empty value and wrapped base64 are not drift, and are defended
steps:
  - declare: [{apiVersion: v1, kind: Secret, metadata: {name: keys}, data: {both: b2xk, wrapped: "aGVs\nbG8=\n"}, stringData: {both: new, blank: ""}}]
  - &all {live: secret/keys, at: /data, is: {both: bmV3, wrapped: aGVsbG8=, blank: ""}}
  - quiet: true
  - kubectl: |-
      patch secret/keys -p '{"data":{"blank":"eA=="}}'
  - *all
  - kubectl: |-
      patch secret/keys -p '{"data":{"blank":null,"wrapped":null}}'
  - *all
  - quiet: true
