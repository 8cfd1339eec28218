title: An object handed over to a Bundle that declares it under another version loses the fields that only the first declared
steps:
  - declare: [{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, labels: {first: "yes"}}, spec: {maxReplicas: 5, minReplicas: 3, scaleTargetRef: &ref {apiVersion: apps/v1, kind: Deployment, name: web}}}]
  - &same {live: hpa/web, at: /metadata/uid, unchanged: true}
  - given: [{apiVersion: trueup.dev/v1alpha1, kind: Bundle, metadata: {name: heir}, spec: {resources: [{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 8, scaleTargetRef: *ref}}]}}]
  - &heir {live: bundles.trueup.dev/heir, at: /status/conditions/type=Synced/reason, is: OwnedElsewhere}
  - kubectl: |-
      delete bundles.trueup.dev/case --timeout=20s
  - {live: hpa/web, at: /spec/maxReplicas, is: 8}
  - *same
  - {live: hpa/web, at: /metadata/labels/first, absent: true}
  - {live: hpa/web, at: /spec/minReplicas, is: 1}
  - {<<: *heir, is: InSync}
