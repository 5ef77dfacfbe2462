# What follows apiVersion and kind in the shared install's policy. Rules are kept apart by namespace prefix.
exempt:
  namespaces: ["exempt-*"]
  identities:
    - groups: [break-glass]

replicas:
  hold:
    - resources: [deployments.apps]
      namespaces: ["listed-*"]

controllerRefs:
  resources: [pods, replicationcontrollers, replicasets.apps, controllerrevisions.apps, deployments.apps, statefulsets.apps,
              daemonsets.apps, jobs.batch, configmaps, secrets, services, persistentvolumeclaims,
              clusterroles.rbac.authorization.k8s.io, parts.refs.example.com]
  transfers:
    - resources: [secrets]
      from: ConfigMap
      to: "*.apps"
      by:
        - serviceAccounts: ["movers/*"]

protect:
  - name: deny
    resources: &copied [namespaces, configmaps, pods, persistentvolumeclaims, jobs.batch, replicasets.apps,
                        controllerrevisions.apps, endpointslices.discovery.k8s.io]
    namespaces: ["keys-*", "exempt-*"]
    labels: ["deny.example.com/*"]
    annotations: ["deny.example.com/*"]
    owners: &keeper
      - managers: [keeper]
        serviceAccounts: [platform/keeper]
  - name: restore
    resources: *copied
    namespaces: ["keys-*"]
    labels: ["restore.example.com/*"]
    annotations: ["restore.example.com/*"]
    owners: *keeper
    onViolation: restore
  - name: second-opinion
    resources: [configmaps]
    labels: [deny.example.com/both]
    owners:
      - groups: [auditors]
  - name: by-name-only
    resources: [configmaps]
    labels: [name.example.com/key]
    owners:
      - managers: [keeper]
  - name: everything
    resources: [namespaces, jobs.batch, daemonsets.apps]
    namespaces: ["locked-*"]
    labels: ["*"]
    annotations: ["*"]
    owners: *keeper
  - name: nodes
    resources: [nodes]
    labels: ["node.example.com/*"]
    taints: ["node.example.com/*", "node.kubernetes.io/*"]
    owners:
      - groups: [node-admins]
  - &addon
    name: addon-a
    resources: [managedclusters.hub.example.com]
    labels: ["addon.example.com/a*"]
    taints: ["addon.example.com/a*"]
    owners: [{serviceAccounts: [hub/a]}]
  - <<: *addon
    name: addon-b
    labels: ["addon.example.com/b*"]
    taints: ["addon.example.com/b*"]
    owners: [{serviceAccounts: [hub/b]}]
  - <<: *addon
    name: addon-c
    labels: ["addon.example.com/c*"]
    taints: ["addon.example.com/c*"]
    owners: [{serviceAccounts: [hub/c]}]
    onViolation: restore
  - name: exposure
    resources: [services]
    namespaces: ["fields-*"]
    selector: {matchExpressions: [{key: tier, operator: In, values: [data]}]}
    fields: [spec]
    verbs: [change]
    owners: *keeper
    message: Ask the network team.
  - name: never-unlabelled
    resources: [configmaps]
    namespaces: ["fields-*"]
    labels: [backup]
    verbs: [remove]
  - name: pod-fields
    resources: [pods]
    namespaces: ["fields-*"]
    fields: [spec.nodeName, spec.hostNetwork, "spec.ephemeralContainers", status.message, "spec.containers[name=app].resources.limits"]
    owners: *keeper
  - name: sized
    resources: [statefulsets.apps]
    namespaces: ["fields-*"]
    selector: {matchLabels: {tier: data}}
    fields: [spec.replicas]
    owners: *keeper
  - name: synced
    resources: [configmaps]
    namespaces: ["fields-*"]
    selector: {matchLabels: {synced: "yes"}}
    fields: [data]
    owners: [{managers: [sync]}]
  - name: put-back
    resources: [deployments.apps, services, configmaps]
    namespaces: ["undone-*"]
    fields: ["spec.template.spec.containers[*].image", spec.template.spec.securityContext.runAsUser, spec.selector.role, "data.*.yaml"]
    owners: *keeper
    onViolation: restore

migrate:
  - name: hotfixes
    resources: [deployments.apps, configmaps]
    selector: {matchLabels: {hotfixes: expire}}
    from: [kubectl-edit, kubectl-patch, kubectl-set, kubectl-rollout, kubectl-client-side-apply, helm]
    to: helm
    fields: ["*"]
  - name: agent
    resources: [configmaps]
    from: [old-agent]
    to: new-agent
    abandoned: ["legacy.example.com/*"]
