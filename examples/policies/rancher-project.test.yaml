apiVersion: fieldwarden.io/v1
kind: Test
policy: rancher-project.yaml
cases:
  - name: an agent that replaces all labels leaves the project in place
    old: &assigned
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
        labels: {field.cattle.io/projectId: p-1}
    new:
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
        labels: {team: shop}
    as: system:serviceaccount:tools:agent
    manager: agent
    expect: patched
    findings: [protectedKeys/changed]
  - name: Rancher can move it
    old: *assigned
    new:
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
        labels: {field.cattle.io/projectId: p-2}
    as: system:serviceaccount:cattle-system:rancher
    expect: allowed
    findings: []
