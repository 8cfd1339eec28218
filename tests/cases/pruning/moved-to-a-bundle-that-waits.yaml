title: An object that moves to a Bundle which still waits for a dependency is not deleted meanwhile
steps:
  - declare:
      - &door {apiVersion: v1, kind: Service, metadata: {name: door}, spec: {ports: [{port: 80}]}}
  - {live: service/door, at: /metadata/uid, unchanged: true}
  - given:
      - {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: next}, spec: {dependsOn: [{name: base}], resources: [*door]}}
  - {live: bundle/next, at: /status/observedGeneration, is: 1}
  - declare: []
  - sleep: 1
  - {live: service/door, at: /metadata/uid, unchanged: true}
  - given:
      - {apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: base}, spec: {resources: []}}
  - {live: bundle/next, at: /status/conditions/type=Synced/reason, is: InSync}
  - {live: service/door, at: /metadata/uid, unchanged: true}
