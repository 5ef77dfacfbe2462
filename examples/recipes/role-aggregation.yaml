# Kubernetes fills in the rules of an aggregated ClusterRole, and a manifest with `rules: []` empties them at each deploy.
# Helm 4 and kubectl apply --server-side still get their 409, since fieldwarden never sees this controller. For those, take
# `rules` out of the manifest.
# Before you give an aggregated role rules of its own, run `fieldwarden holds end clusterrole/NAME`, or it may keep the old ones.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: role-aggregation
    resources: [clusterroles.rbac.authorization.k8s.io]
    fields: [rules]
    for: [{managers: [clusterrole-aggregation-controller]}]
