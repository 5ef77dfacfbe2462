apiVersion: fieldwarden.io/v1
kind: Test
policy: node-labels-k3s.yaml
cases:
  - name: the cloud controller readies a Node
    old: &new
      apiVersion: v1
      kind: Node
      metadata:
        name: worker
      spec:
        taints: [{key: node.cloudprovider.kubernetes.io/uninitialized, effect: NoSchedule}]
    new: &ready
      apiVersion: v1
      kind: Node
      metadata:
        name: worker
        labels: {node.kubernetes.io/instance-type: k3s}
      spec: {}
    as: k3s-cloud-controller-manager
    expect: allowed
    findings: []
  - name: a tenant cannot
    old: *new
    new: *ready
    as: alice
    expect: denied
    findings: [protectedKeys/changed]
