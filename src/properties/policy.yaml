# Turns on everything that can patch.
apiVersion: fieldwarden.io/v1
kind: Policy
replicas:
  hold: [{resources: [deployments.apps], namespaces: [held]}]
protect:
  - name: restore
    resources: &all [deployments.apps, pods, persistentvolumeclaims, nodes]
    labels: ["r*"]
    annotations: ["r*"]
    taints: ["r*"]
    owners: [{managers: [keeper], users: [keeper]}]
    onViolation: restore
  - {name: twice, resources: *all, labels: ["r/~*"], owners: [{groups: [keepers]}], onViolation: restore}
  - {name: deny, resources: *all, labels: [d], owners: [{users: [keeper]}]}
  - name: fields
    resources: [things.example.com]
    fields: [spec.a, "spec.list[*].a", "spec.list[name=x]", "spec.*.a.a", "spec.list[0].list"]
    owners: []
    onViolation: restore
migrate:
  - {name: agent, resources: *all, from: [old], to: helm, abandoned: [gone]}
hold:
  - {name: tuned, resources: *all, fields: [metadata.labels.free, metadata.labels.gone, "spec.template"], for: [{managers: [keeper]}]}
