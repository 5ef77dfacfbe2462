# See ../cases.rs for the format.
defaults:
  kind: Deployment
  inspect: audit

cases:
  - name: a hand edit is found
    old: {owners: {helm Apply: [spec.selector], kubectl-edit Update: ["spec.env[name=A]._", "spec.env[name=A].value", spec.paused]}}
    findings: ["reported leftovers/handEdit: set the field .spec.env[name=\"A\"] and the field .spec.paused by hand on Deployment shop/web, which helm deploys."]
  - {name: also under a tool that updates, old: {owners: {helm Update: [spec.selector], kubectl-label Update: [metadata.labels.a]}}, findings: ["reported leftovers/handEdit: the label \"a\" by hand"]}
  - {name: an undo is one, old: {owners: {helm Apply: [spec.selector], kubectl Update: [spec.paused]}}, findings: ["reported leftovers/handEdit: \"kubectl\""]}
  - {name: an earlier way to deploy is a legacy, old: {owners: {helm Apply: [spec.selector], kubectl-client-side-apply Update: [spec.selector]}}, findings: ["reported leftovers/legacyEntry: which helm now applies"]}
  - {name: so is the applier's own update, old: {owners: {helm Apply: [spec.selector], helm Update: [spec.paused]}}, findings: ["reported leftovers/legacyEntry: \"helm\""]}
  - {name: a release of Helm 3 is not, old: {owners: {helm Update: [spec.selector], kubectl-create Update: [spec.paused]}}}
  - {name: nor what a controller sets, old: {owners: {helm Apply: [spec.selector], injector Update: [spec.paused], kubectl-patch Update status: [status.a]}}}
  - {name: nor an object that no applier deploys, old: {owners: {kubectl-create Update: [spec.selector], kubectl-edit Update: [spec.paused]}}}
  - {name: nor a finalizer, old: {owners: {helm Apply: [spec.selector], kubectl-patch Update: [metadata.finalizers, metadata.annotations._]}}}
  - name: nor what a rule holds for that manager
    policy: {hold: [{name: h, resources: [deployments.apps], fields: [spec.paused], for: [{managers: [kubectl-edit]}]}]}
    old: {owners: {argocd-controller Apply: [spec.selector], kubectl-edit Update: [spec.paused]}}
  - {name: nor what keeps an object from being deleted, old: {owners: {helm Apply: [spec.selector], kubectl-annotate Update: ['metadata.annotations.helm%sh/resource-policy']}}}
  - {name: nor what fills an empty Secret, kind: Secret, old: {owners: {helm Apply: [metadata.labels.a], kubectl-patch Update: [data.key]}}}
  - {name: a key beside the chart's is one, kind: Secret, old: {owners: {helm Apply: [data.a], kubectl-patch Update: [data.key]}}, findings: ["reported leftovers/handEdit: .data.key"]}
  - {name: unless it is Argo CD's own, kind: Secret, old: {owners: {helm Apply: [data.a], argocd-server Update: [data.key]}}}
  - {name: an edit in its UI is one, old: {owners: {helm Apply: [spec.selector], argocd-server Update: [spec.paused]}}, findings: ["reported leftovers/handEdit: .spec.paused"]}
  - {name: another tool's update is no legacy unless it has deployed, old: {owners: {helm Apply: [spec.selector], argocd-image-updater Update: [spec.paused]}}}
  - {name: nor is an applier that is not known to be the earlier one, old: {owners: {helm Apply: [spec.selector], kubectl Apply: [spec.selector, spec.paused]}}}
