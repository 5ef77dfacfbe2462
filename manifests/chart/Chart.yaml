apiVersion: v2
name: fieldwarden
description: An admission webhook that ends fights over the fields of Kubernetes objects
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
