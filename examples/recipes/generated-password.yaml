# A chart that makes a random password at each render changes it at each deploy. This keeps the first one, and lets the rest of
# the deploy through. Put in your own namespaces, label, keys and group. While fieldwarden is down, such a deploy fails.
# A controller that rotates the password must be in `owners` and in `for`, or its new one is undone too.
apiVersion: fieldwarden.io/v1
kind: Policy
protect:
  - name: generated-passwords
    resources: [secrets]
    namespaces: ["db-*"]
    selector: {matchLabels: {app.kubernetes.io/name: postgresql}}
    fields: [data.password]
    verbs: [change]
    owners: [{groups: [database-admins], managers: [kubectl-edit, kubectl-patch]}]
    onViolation: restore
# After an administrator has changed it, this spares Helm 4 its 409.
hold:
  - name: rotated-passwords
    resources: [secrets]
    namespaces: ["db-*"]
    selector: {matchLabels: {app.kubernetes.io/name: postgresql}}
    fields: [data.password]
    for: [{groups: [database-admins]}]
    onManifestChange: hold
