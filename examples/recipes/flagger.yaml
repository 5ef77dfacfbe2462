# Flagger scales its target to zero between releases, and points the apex Service at the primary. The selector is its
# to decide, so a new one in the manifest is held too. Before you stop using Flagger, take these rules out.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: flagger-counts
    resources: [deployments.apps]
    fields: [spec.replicas]
    for: [{managers: [flagger]}]
  - name: flagger-services
    resources: [services]
    fields: [spec.selector]
    for: [{managers: [flagger]}]
    onManifestChange: hold
