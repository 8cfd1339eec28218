apiVersion: v2
name: trueup
description: Keeps Kubernetes objects of any kind as they were declared
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
