title: An autoscaler whose status and annotations change many times is neither repaired nor contested
steps:
  - declare:
      - apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: shop}
        spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}}
        status: {currentReplicas: 0, desiredReplicas: 0}
  - kubectl: patch hpa/shop --type=merge --field-manager=kube-controller-manager --subresource=status --patch-file=/dev/stdin
    stdin: {status: {currentReplicas: 1, desiredReplicas: 2}}
  - kubectl: patch hpa/shop --type=merge --field-manager=kube-controller-manager --subresource=status --patch-file=/dev/stdin
    stdin: {status: {currentReplicas: 2, desiredReplicas: 3}}
  - kubectl: patch hpa/shop --type=merge --field-manager=kube-controller-manager --subresource=status --patch-file=/dev/stdin
    stdin: {status: {currentReplicas: 3, desiredReplicas: 4}}
  - kubectl: patch hpa/shop --type=merge --field-manager=kube-controller-manager --subresource=status --patch-file=/dev/stdin
    stdin: {status: {currentReplicas: 4, desiredReplicas: 5}}
  - kubectl: patch hpa/shop --type=merge --field-manager=kube-controller-manager --subresource=status --patch-file=/dev/stdin
    stdin: {status: {currentReplicas: 5, desiredReplicas: 6}}
  - kubectl: patch hpa/shop --type=merge --field-manager=kube-controller-manager --subresource=status --patch-file=/dev/stdin
    stdin: {status: {currentReplicas: 6, desiredReplicas: 7}}
  - kubectl: patch hpa/shop --type=merge --field-manager=kube-controller-manager --subresource=status --patch-file=/dev/stdin
    stdin: {status: {currentReplicas: 7, desiredReplicas: 8}}
  - kubectl: annotate hpa/shop example.com/checked=$SOON --field-manager=metrics
  - {reports: {Synced: InSync}, hides: [Contested, kube-controller-manager]}
  - {live: hpa/shop, at: /status/desiredReplicas, is: 8}
  - quiet: true
