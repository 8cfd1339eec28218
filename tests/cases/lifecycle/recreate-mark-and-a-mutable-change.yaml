title: An immutable Secret that may be recreated takes a new label in place, with what others added to it
steps:
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: signing, annotations: {trueup.dev/recreate: "true"}}, immutable: true, stringData: {key: one}}
  - kubectl: annotate secret/signing example.com/copied-to=east --field-manager=replicator
  - {live: secret/signing, at: /metadata/uid, unchanged: true}
  # The value is the same, only written another way.
  - declare:
      - {apiVersion: v1, kind: Secret, metadata: {name: signing, labels: {team: shop}, annotations: {trueup.dev/recreate: "true"}}, immutable: true, data: {key: b25l}}
  - {live: secret/signing, at: /metadata/labels/team, is: shop}
  - {live: secret/signing, at: /metadata/uid, unchanged: true}
  - {live: secret/signing, at: /metadata/annotations/example.com~1copied-to, is: east}
  - quiet: true
