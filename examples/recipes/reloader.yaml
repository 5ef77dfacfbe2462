# Reloader rolls pods by setting a variable or an annotation. A deploy that drops it would roll them again.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: reloader
    resources: [deployments.apps, statefulsets.apps, daemonsets.apps]
    fields:
      - spec.template.spec.containers[*].env
      - spec.template.spec.initContainers[*].env
      - spec.template.metadata.annotations["reloader.stakater.com/last-reloaded-from"]
    for: [{managers: [Reloader]}]
