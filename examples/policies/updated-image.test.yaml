apiVersion: fieldwarden.io/v1
kind: Test
policy: updated-image.yaml
cases:
  - name: a deploy leaves the updated image
    old: &live
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        namespace: shop-eu
        managedFields:
          - manager: image-updater
            operation: Update
            apiVersion: apps/v1
            fieldsV1: {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"app"}': {"f:image": {}}}}}}}
      spec:
        template:
          spec:
            containers: [{name: app, image: "app:v2"}]
    new: &manifest
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        namespace: shop-eu
      spec:
        template:
          spec:
            containers: [{name: app, image: "app:v1"}]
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
