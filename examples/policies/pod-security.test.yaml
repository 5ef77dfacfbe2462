apiVersion: fieldwarden.io/v1
kind: Test
policy: pod-security.yaml
cases:
  - name: a tenant cannot loosen the level
    old: &restricted
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
        labels: {pod-security.kubernetes.io/enforce: restricted}
    new: &privileged
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
        labels: {pod-security.kubernetes.io/enforce: privileged}
    as: alice
    groups: [dev]
    expect: denied
    findings: [protectedKeys/changed]
  - name: an administrator can
    old: *restricted
    new: *privileged
    as: ada
    groups: [platform-admins]
    expect: allowed
    findings: []
