title: Helm's keep policy protects from the Bundle's deletion however it is capitalised
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: lower, annotations: {helm.sh/resource-policy: keep}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: upper, annotations: {helm.sh/resource-policy: Keep}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
  - kubectl: delete bundle/case --wait=false
  - {live: bundle/case, absent: true}
  - {live: configmap/plain, absent: true}
  - live: configmap/lower
  - live: configmap/upper
