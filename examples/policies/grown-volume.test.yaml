apiVersion: fieldwarden.io/v1
kind: Test
policy: grown-volume.yaml
cases:
  - name: a deploy leaves the grown size
    old: &live
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        managedFields:
          - manager: volume-autoscaler
            operation: Update
            apiVersion: v1
            fieldsV1: {"f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}}
      spec:
        resources: {requests: {storage: 3Gi}}
    new: &manifest
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        resources: {requests: {storage: 2Gi}}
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
