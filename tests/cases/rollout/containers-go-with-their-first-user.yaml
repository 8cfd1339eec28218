title: A Namespace or CRD is created in the wave of the first object or hook that needs it
steps:
  - declare:
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-a}}
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-b}}
      - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.$NS.example.com}, spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Note, plural: notes}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: early, namespace: $NS-a, annotations: {argocd.argoproj.io/sync-wave: "-2"}}, data: {v: one}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: first, namespace: $NS-b, annotations: {argocd.argoproj.io/hook: PreSync}}, data: {v: one}}
      - {apiVersion: $NS.example.com/v1, kind: Note, metadata: {name: early, annotations: {argocd.argoproj.io/sync-wave: "-1"}}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
  - {live: configmap/conf, at: /data/v, is: one}
  - reports: {RolledOut: Complete, Ready: Ready}
  - quiet: true
