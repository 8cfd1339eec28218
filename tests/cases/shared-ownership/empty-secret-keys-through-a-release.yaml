title: Empty keys of a Secret outlast a release, both the one that a controller has filled and the one that is still empty
steps:
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "", spare: "", user: one}}
  - kubectl: patch secret/db --type=merge --field-manager=password-maker --patch-file=/dev/stdin
    stdin: {data: {password: bWFkZQ==}}
  - quiet: true
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "", spare: "", user: two}}
  - {live: secret/db, at: /data, is: {password: bWFkZQ==, spare: "", user: dHdv}}
  - {reports: {Synced: InSync}, hides: [bWFkZQ]}
