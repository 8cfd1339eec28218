title: An object that a release moves into a Bundle which that same release declares is not deleted on the way
steps:
  - declare:
      - &login {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: shop}}
  - kubectl: patch secret/login --type=merge --field-manager=rotator --patch-file=/dev/stdin
    stdin: {data: {token: bm90LWEtdG9rZW4=}}
  - {live: secret/login, at: /metadata/uid, unchanged: true}
  - declare:
      - {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: inner}, spec: {resources: [*login]}}
  - {live: bundle/inner, at: /status/conditions/type=Synced/reason, is: InSync}
  - {live: secret/login, at: /metadata/uid, unchanged: true}
  - {live: secret/login, at: /data/token, is: bm90LWEtdG9rZW4=}
