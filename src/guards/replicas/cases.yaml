# See ../cases.rs for the format.
defaults:
  kind: Deployment
  by: helm
  autoscaler: watched
  cluster: {Deployment/web: {}}
  old: &helm7 {spec: {replicas: 7}, owners: {helm Apply: [spec.replicas, spec.selector]}}
  new: &helm3 {spec: {replicas: 3}, owners: {helm Apply: [spec.replicas, spec.selector]}}

cases:
  # Deploys
  - name: an unforced applier's count is held, and it stays the owner
    findings: ["patched replicas/held: is scaled by HorizontalPodAutoscaler \"web\", but helm changes its count from 7 to 3"]
    patched: *helm7
  - name: a forcing applier's count is held, and the scaler stays the owner
    by: argocd-controller
    old: &argo7 {spec: {replicas: 7}, owners: {argocd-controller Apply: [spec.selector], hpa Update scale: [spec.replicas]}}
    new: &argo3 {spec: {replicas: 3}, owners: {argocd-controller Apply: [spec.replicas, spec.selector]}}
    findings: ["patched replicas/held: held at 7"]
    patched: *argo7
  - {name: an applier that names no manager is known by its entry, by: null, old: *argo7, new: *argo3, findings: ["patched replicas/held: argocd-controller"], patched: *argo7}
  - {name: a deploy that leaves the count alone passes, new: *helm7}
  - {name: a create passes, old: null}
  - {name: a count that nothing holds is the manifest's, autoscaler: null}
  - {name: a built-in controller passes, as: ["system:serviceaccount:kube-system:deployment-controller"]}
  - {name: an exempt namespace passes, policy: {exempt: {namespaces: [shop]}}}
  - {name: the validating side has nothing to say, route: /validate}
  - name: a stale update is left to get its 409
    old: {<<: *helm7, metadata: {resourceVersion: "9"}}
    new: {<<: *helm3, metadata: {resourceVersion: "5"}}
  - {name: warn changes nothing, policy: {mode: warn}, findings: ["warned replicas/held: This is not enforced"]}
  - {name: audit changes nothing, policy: {replicas: {mode: audit}}, findings: ["audited replicas/held: from 7 to 3"]}
  - {name: off finds nothing, policy: {replicas: {mode: "off"}}}
  - name: the policy holds without an autoscaler
    autoscaler: null
    policy: {replicas: {hold: [{resources: [deployments.apps], namespaces: ["sh*"]}]}}
    findings: ["patched replicas/held: listed under replicas.hold"]
    patched: *helm7
  - name: the annotation holds without an autoscaler
    autoscaler: null
    new: {<<: *helm3, annotations: &hold {fieldwarden.io/replicas: hold}}
    findings: ["patched replicas/held: is annotated"]
    patched: {<<: *helm7, annotations: *hold}
  - {name: release wins over an autoscaler, new: {<<: *helm3, annotations: {fieldwarden.io/replicas: release}}}
  - name: a mistyped annotation is pointed out
    new: {<<: *helm7, annotations: {fieldwarden.io/replicas: Hold}}
    findings: ["warned replicas/unknownAnnotation: \"Hold\", which means nothing"]
  - name: a manifest that drops the count keeps the live one, which nobody owns then
    autoscaler: null
    new: {spec: {replicas: 1}, owners: {helm Apply: [spec.selector]}}
    findings: ["patched replicas/kept: no longer declares"]
    patched: {spec: {replicas: 7}, owners: {helm Apply: [spec.selector]}}

  # A cache that may be behind
  - {name: an HPA that the watch has not brought yet holds, autoscaler: notYetWatched, findings: ["patched replicas/held: held at 7"], patched: *helm7}
  - {name: lowering is refused if the autoscalers cannot be read, autoscaler: unreadable, findings: ["denied replicas/unconfirmed: retry"]}
  - {name: unless the policy fails open, autoscaler: unreadable, policy: {replicas: {failOpen: true}}}
  - {name: raising passes then, autoscaler: unreadable, old: *helm3, new: *helm7}
  - {name: and so does an applier that had no 409 to lose, autoscaler: unreadable, by: argocd-controller, old: *argo7, new: *argo3}

  # Zero
  - {name: zero switches a plain HPA off, new: &helm0 {<<: *helm7, spec: {replicas: 0}}}
  - {name: and another count switches it on, old: *helm0}
  - {name: zero is held if the HPA would wake it, autoscaler: wakesFromZero, old: *helm0, findings: ["patched replicas/held: held at 0"], patched: *helm0}
  - {name: zero is not held if it would not, autoscaler: sleepsAtZero, old: *helm0}

  # Other managers
  - name: an edit is stored and handed back
    by: kubectl-edit
    new: {spec: {replicas: 3}, owners: {helm Apply: [spec.selector], kubectl-edit Update: [spec.replicas]}}
    findings: ["warned replicas/unlistedManager: The new count is stored", "patched replicas/handedBack: takes its count from helm"]
    patched: *helm3
  - name: an unlisted deploy tool is given its line
    by: ci
    old: {spec: {replicas: 7}, owners: {ci Apply: [spec.selector], hpa Update scale: [spec.replicas]}}
    new: {spec: {replicas: 3}, owners: {ci Apply: [spec.replicas, spec.selector]}}
    findings: ["warned replicas/unlistedManager: `extraAppliers: [\"ci\"]`"]

  # /scale
  - name: a scale is handed back
    via: scale
    by: oncall
    old: &scale3 {spec: {replicas: 3}, owners: {helm Apply: [spec.replicas]}}
    new: &scaled {spec: {replicas: 7}, owners: {oncall Update scale: [spec.replicas]}}
    findings: ["patched replicas/handedBack: to 7 takes its count from helm"]
    patched: &handedBack {spec: {replicas: 7}, owners: {helm Apply: [spec.replicas]}}
  - {name: a scale of a count that is not held is left alone, via: scale, autoscaler: null, old: *scale3, new: *scaled}
  - name: unless the policy always hands back
    policy: {replicas: {handBackWhen: always}}
    <<: {via: scale, autoscaler: null, old: *scale3, new: *scaled, findings: ["patched replicas/handedBack: helm"], patched: *handedBack}
  - name: or the HPA controller is ahead of the watch
    as: ["system:serviceaccount:kube-system:horizontal-pod-autoscaler"]
    <<: {via: scale, autoscaler: null, old: *scale3, new: *scaled, findings: ["patched replicas/handedBack: helm"], patched: *handedBack}
  - {name: an Update entry is never handed back, via: scale, old: {spec: {replicas: 3}, owners: {helm Update: [spec.replicas]}}, new: *scaled}
  - name: a scaler that the API server would not record is recorded
    <<: {via: scale, by: oncall, old: {spec: {replicas: 3}}, new: {spec: {replicas: 7}}}
    findings: ["patched replicas/scalerRecorded: recorded as \"oncall\""]
    patched: *scaled
  - name: but not where that would give an unforced applier a 409
    cluster: {Deployment/web: {owners: {helm Apply: [spec.selector]}}}
    <<: {via: scale, by: oncall, old: {spec: {replicas: 3}}, new: {spec: {replicas: 7}}}

  # Stored workloads
  - {name: a handed-back count is in order, inspect: audit, new: null}
  - {name: so is a scaler's under an applier that forces, inspect: audit, old: *argo7, new: null}
  - name: a count that a scaler took from helm is repaired
    <<: {inspect: audit, new: null}
    old: &taken {spec: {replicas: 7}, owners: {helm Apply: [spec.selector], kube-controller-manager Update scale: [spec.replicas]}}
    findings: ["repairable replicas/conflict: an apply by helm that declares another count gets a 409"]
    patched: *helm7
  - name: it is no conflict if the chart declares no count
    <<: &released
      inspect: audit
      new: null
      old:
        annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: shop}
        owners: {helm Apply: [spec.selector, metadata.annotations.meta%helm%sh/release-name], hpa Update scale: [spec.replicas]}
      uninstalled: true
    cluster: {Release/web: {spec: {}}}
  - {<<: *released, name: it is if the chart does, cluster: {Release/web: {spec: {replicas: 2}}}, findings: ["reported replicas/conflict: 409"]}
  - {<<: *released, name: or if the release cannot be read, findings: ["reported replicas/conflict: 409"]}
  - {name: nothing is repaired without a webhook, inspect: audit, uninstalled: true, old: *taken, new: null, findings: ["reported replicas/conflict: not installed"]}
  - {name: nor if it is not held, inspect: audit, autoscaler: null, old: *taken, new: null, findings: ["reported replicas/conflict: It is not held"]}
  - {name: a lowered mode exposes a count, inspect: audit, policy: {mode: "off"}, new: null, findings: ["reported replicas/exposed: mode is not enforce"]}
  - {name: unless the workload never changed, inspect: audit, policy: {mode: warn}, old: {<<: *helm7, metadata: {generation: 1}}, new: null}
  - {name: or its HPA is at work and has never scaled, inspect: audit, policy: {mode: warn}, autoscaler: wakesFromZero, new: null}
  - {name: or nothing shows an install or a scale, inspect: audit, uninstalled: true, new: null}
  - {name: an applier that no longer fails closed is exposed, inspect: audit, policy: {replicas: {handBackTo: []}}, new: null, findings: ["reported replicas/exposed: `handBackTo: [\"helm\"]`"]}
  - name: an unlisted tool that applies part of a workload gets its line
    <<: {inspect: audit, new: null}
    old: {spec: {replicas: 7}, owners: {ci Apply: [spec.template], kubectl-create Update: [spec.selector], hpa Update scale: [spec.replicas]}}
    findings: ["reported replicas/conflict: `extraAppliers: [\"ci\"]`"]
  - name: release gives a count to the scaler, whatever the policy lists
    <<: {inspect: release, policy: {replicas: {appliers: []}}, new: null}
    findings: ["repairable replicas/released: its count is owned by helm"]
    patched: *taken
