# Flagger scales its target to zero between releases, and points the apex Service at the primary. Both are its to decide,
# so a new value in the manifest is held too.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: flagger-counts
    resources: [deployments.apps]
    fields: [spec.replicas]
    for: [{managers: [flagger]}]
    onManifestChange: hold
  - name: flagger-services
    resources: [services]
    fields: [spec.selector]
    for: [{managers: [flagger]}]
    onManifestChange: hold
