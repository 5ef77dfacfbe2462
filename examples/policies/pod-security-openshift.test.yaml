apiVersion: fieldwarden.io/v1
kind: Test
policy: pod-security-openshift.yaml
cases:
  - name: OpenShift's syncer sets a level
    old: &bare
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
    new: &labelled
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
        labels: {pod-security.kubernetes.io/warn: restricted}
    as: system:serviceaccount:openshift-infra:podsecurity-admission-label-syncer-controller
    expect: allowed
    findings: []
  - name: a tenant cannot remove it
    old: *labelled
    new: *bare
    as: alice
    expect: denied
    findings: [protectedKeys/changed]
