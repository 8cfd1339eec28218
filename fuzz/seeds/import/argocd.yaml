apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web, finalizers: [resources-finalizer.argocd.argoproj.io], labels: {app.kubernetes.io/instance: root}}
spec:
  source:
    repoURL: "https://git.test/a.git"
    targetRevision: v1.2.0
    helm: {values: "a: 1", parameters: [{name: "b[0].c", value: "2"}]}
  destination: {name: in-cluster, namespace: shop}
  syncPolicy: {automated: {prune: true}, syncOptions: [CreateNamespace=true]}
  ignoreDifferences: [{kind: Job, jsonPointers: [/a]}]
