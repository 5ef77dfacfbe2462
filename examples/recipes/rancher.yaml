# Rancher notes public endpoints in an annotation, which a replace drops. Its manager is called agent or rancher, so this
# goes by its identity.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: rancher-endpoints
    resources: [services, ingresses.networking.k8s.io, deployments.apps, statefulsets.apps, daemonsets.apps]
    fields: ['metadata.annotations["field.cattle.io/publicEndpoints"]']
    for: [{serviceAccounts: [cattle-system/cattle, cattle-system/rancher]}]
