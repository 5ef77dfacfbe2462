apiVersion: fieldwarden.io/v1
kind: Test
policy: node-roles.yaml
cases:
  - name: a tenant cannot give a Node a role
    old: &plain
      apiVersion: v1
      kind: Node
      metadata:
        name: worker
    new: &promoted
      apiVersion: v1
      kind: Node
      metadata:
        name: worker
        labels: {node-role.kubernetes.io/control-plane: ""}
    as: alice
    expect: denied
    findings: [protectedKeys/changed]
  - name: its kubelet's attempt is undone, and not refused
    old: *plain
    new: *promoted
    as: system:node:worker
    groups: ["system:nodes"]
    expect: patched
    findings: [protectedKeys/changed]
  - name: kubeadm can
    old: *plain
    new: *promoted
    as: kubernetes-admin
    groups: ["kubeadm:cluster-admins"]
    expect: allowed
    findings: []
