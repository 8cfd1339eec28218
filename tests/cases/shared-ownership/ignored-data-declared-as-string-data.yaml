title: A Secret declared with stringData whose data is ignored keeps its rotated value through a release
steps:
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: client}, stringData: {token: placeholder}}
    options: &options {ignore: [{kind: Secret, name: client, paths: [/data]}]}
  - {live: secret/client, at: /data/token, is: cGxhY2Vob2xkZXI=}
  - kubectl: patch secret/client --type=merge --field-manager=rotator --patch-file=/dev/stdin
    stdin: {data: {token: cm90YXRlZA==}}
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: client, labels: {team: shop}}, stringData: {token: placeholder}}
    options: *options
  - {live: secret/client, at: /metadata/labels/team, is: shop}
  - {live: secret/client, at: /data/token, is: cm90YXRlZA==}
  - quiet: true
