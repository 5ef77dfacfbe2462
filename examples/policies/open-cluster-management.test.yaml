apiVersion: fieldwarden.io/v1
kind: Test
policy: open-cluster-management.yaml
cases:
  - name: the hub taints a cluster
    old: &healthy
      apiVersion: cluster.open-cluster-management.io/v1
      kind: ManagedCluster
      metadata:
        name: edge
      spec: {}
    new: &tainted
      apiVersion: cluster.open-cluster-management.io/v1
      kind: ManagedCluster
      metadata:
        name: edge
      spec:
        taints: [{key: cluster.open-cluster-management.io/unreachable, effect: NoSelect}]
    as: system:serviceaccount:open-cluster-management-hub:registration
    expect: allowed
    findings: []
  - name: nobody else removes the taint
    old: *tainted
    new: *healthy
    as: alice
    expect: denied
    findings: [protectedKeys/changed]
