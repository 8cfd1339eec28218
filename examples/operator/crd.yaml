# The operator's own kind. It asks for a Pipeline, and shows how that is doing.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rollouts.demo.trueup.dev
spec:
  group: demo.trueup.dev
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Child, type: string, jsonPath: .status.childPhase}
        - {name: Reason, type: string, jsonPath: .status.reason}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                pipeline: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                childPhase: {type: string}
                readySteps: {type: integer}
                reason: {type: string}
                message: {type: string}
