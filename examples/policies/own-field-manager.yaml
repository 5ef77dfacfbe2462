# See docs/replicas.md#your-own-field-manager-or-ansible
apiVersion: fieldwarden.io/v1
kind: Policy
replicas:
  extraAppliers: [ci, ansible]
