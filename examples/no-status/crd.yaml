# A sound CRD. Its objects have no status until a controller writes one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pipelines.demo.trueup.dev
spec:
  group: demo.trueup.dev
  scope: Namespaced
  names: {kind: Pipeline, plural: pipelines}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
