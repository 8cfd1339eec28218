title: A Secret that Helm's policy keeps outlives a rename, and is taken up again when the rename is undone
steps:
  - declare: &first
      - {apiVersion: v1, kind: Secret, metadata: {name: keys, annotations: {helm.sh/resource-policy: keep}}}
  - kubectl: patch secret/keys --type=merge --field-manager=key-maker --patch-file=/dev/stdin
    stdin: {data: {key: b25l}}
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: kyes, annotations: {helm.sh/resource-policy: keep}}}
  - quiet: true
  - &key {live: secret/keys, at: /data/key, is: b25l}
  - declare: *first
  - quiet: true
  - *key
  - live: secret/kyes
