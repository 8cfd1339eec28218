title: Preflight holds nothing against a revision that its own CRD, Namespace, pruning or conflict removal ends
steps:
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: one}}
      - {apiVersion: v1, kind: Service, metadata: {name: old}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30077}]}}
      - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: web}]}}}}
    options: {rollout: {preflight: true}}
  - declare:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {v: two}}
      - {apiVersion: v1, kind: Service, metadata: {name: new}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30077}]}}
      - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {strategy: {type: Recreate}, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: web}]}}}}
      - {apiVersion: v1, kind: Namespace, metadata: {name: $NS-new}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: inside, namespace: $NS-new}}
      - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kilns.$NS.example.com}, spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Kiln, plural: kilns}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
      - {apiVersion: $NS.example.com/v1, kind: Kiln, metadata: {name: a}}
    options: {rollout: {preflight: true}}
  - {live: configmap/conf, at: /data/v, is: two}
  - {live: service/old, absent: true}
  - reports: {Synced: InSync}
