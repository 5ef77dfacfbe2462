# The setter `early` is exempt, so what it sets looks as if it were from before the rules.
exempt: {identities: [{users: [early]}]}
fights: {mode: "off"}
selfService: {resources: [deployments.apps]}
hold:
  - name: tuned
    resources: [deployments.apps]
    fields:
      - spec.template.spec.containers[*].image
      - spec.template.spec.containers[*].env
      - spec.template.spec.nodeSelector
      - spec.template.spec.containers[*].resources
      - spec.template.spec.containers[*].readinessProbe.timeoutSeconds
      - spec.template.spec.containers[*].readinessProbe.httpGet.path
      - spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]
    for: [{managers: [tuner, kubectl-set, kubectl-rollout, kubectl-client-side-apply]}]
  - {name: incidents, resources: [deployments.apps], fields: ["spec.template.spec.containers[*].image"], for: [{users: [ada]}]}
  - &hotfixes {name: hotfixes, resources: [deployments.apps], fields: ["*"], for: [{users: [oncall]}], expiresAfter: 1h}
  - {<<: *hotfixes, name: brief, for: [{users: [night]}], expiresAfter: 1s}
protect:
  - {name: team, resources: [deployments.apps], labels: [team], annotations: [team], owners: [{users: [ada], managers: [kubectl, platform]}]}
  - {name: tier, resources: [deployments.apps], labels: [tier], owners: [{managers: [kubectl-label]}]}
  - {name: limit, resources: [deployments.apps], fields: [spec.minReadySeconds], owners: [{managers: [kubectl-patch]}]}
migrate:
  - {name: argo, resources: [deployments.apps], from: [kubectl-edit], to: argocd-controller, fields: ["*"]}
  - {name: kustomize, resources: [deployments.apps], from: [kubectl-edit], to: kustomize-controller, fields: ["*"]}
  - {name: helm, resources: [deployments.apps], from: [kubectl-edit], to: helm-controller, fields: ["*"]}
