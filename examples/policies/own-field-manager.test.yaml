apiVersion: fieldwarden.io/v1
kind: Test
policy: own-field-manager.yaml
cases:
  - name: a listed manager leaves an autoscaled count
    old: &scaled
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec: {replicas: 7}
    new: &manifest
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec: {replicas: 3}
    as: ci
    manager: ansible
    autoscaled: true
    expect: patched
    findings: [replicas/held]
  - name: any other changes it, and is told
    old: *scaled
    new: *manifest
    as: ci
    manager: OpenAPI-Generator
    autoscaled: true
    expect: allowed
    findings: [replicas/unlistedManager]
