# Argo Rollouts points Services at one revision, and shifts the weights of a VirtualService. A deploy would undo both.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: argo-rollouts-services
    resources: [services]
    fields: [spec.selector.rollouts-pod-template-hash]
    for: [{managers: [rollouts-controller]}]
  - name: argo-rollouts-weights
    resources: [virtualservices.networking.istio.io]
    fields: ["spec.http[*].route[*].weight"]
    for: [{managers: [rollouts-controller]}]
