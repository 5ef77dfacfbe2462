apiVersion: fieldwarden.io/v1
kind: Test
policy: failover.yaml
cases:
  - name: a deploy leaves traffic with the new primary
    old: &live
      apiVersion: v1
      kind: Service
      metadata:
        name: db
        managedFields:
          - manager: failover-agent
            operation: Update
            apiVersion: v1
            fieldsV1: {"f:spec": {"f:selector": {}}}
      spec:
        selector: {app: db, role: b}
    new: &manifest
      apiVersion: v1
      kind: Service
      metadata:
        name: db
      spec:
        selector: {app: db, role: a}
    as: ci
    manager: argocd-controller
    expect: patched
    findings: [hold/held]
  - name: a person can set it back
    old: *live
    new: *manifest
    as: alice
    manager: kubectl-edit
    expect: allowed
    findings: []
