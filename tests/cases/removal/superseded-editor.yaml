title: With manualAdditions Remove, what a superseded manager added goes, and what a controller added stays
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: prices}, data: {currency: EUR}}
    options: {manualAdditions: Remove, supersedes: [desktop-client]}
  - kubectl: patch configmap/prices --type=merge --field-manager=rate-controller --patch-file=/dev/stdin
    stdin: {data: {rate: "1.1"}}
  - kubectl: patch configmap/prices --type=merge --field-manager=desktop-client --patch-file=/dev/stdin
    stdin: {data: {discount: "90"}}
  - {live: configmap/prices, at: /data, is: {currency: EUR, rate: "1.1"}}
  - quiet: true
