apiVersion: fieldwarden.io/v1
kind: Test
policy: restart-under-operator.yaml
cases:
  - name: a deploy leaves the restart annotation
    old: &live
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        managedFields:
          - manager: kubectl-rollout
            operation: Update
            apiVersion: apps/v1
            fieldsV1: {"f:spec": {"f:template": {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/restartedAt": {}}}}}}
      spec:
        template:
          metadata:
            annotations: {kubectl.kubernetes.io/restartedAt: "2026-01-02T03:04:05Z"}
    new: &manifest
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        template:
          metadata:
            annotations: {}
    as: ci
    manager: my-operator
    expect: patched
    findings: [hold/held]
  - name: a person can set it back
    old: *live
    new: *manifest
    as: alice
    manager: kubectl-edit
    expect: allowed
    findings: []
