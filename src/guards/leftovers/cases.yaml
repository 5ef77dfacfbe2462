# See ../cases.rs for the format.
defaults:
  kind: Deployment
  inspect: audit

cases:
  - name: a hand edit is found, with the command that hands it over
    old: {owners: {helm Apply: [spec.selector], kubectl-edit Update: ["spec.env[name=A]._", "spec.env[name=A].value", spec.paused]}}
    findings: ["reported leftovers/handEdit: set the field .spec.env[name=\"A\"] and the field .spec.paused by hand on Deployment shop/web, which helm deploys. To let the next apply overwrite or prune that, run: fieldwarden repair deployments.apps/web -n shop --from kubectl-edit --to helm"]
  - {name: also under a tool that updates, old: {owners: {helm Update: [spec.selector], kubectl-label Update: [metadata.labels.a]}}, findings: ["reported leftovers/handEdit: remove it by hand"]}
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
