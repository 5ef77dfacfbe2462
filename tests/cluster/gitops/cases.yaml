# See table.rs for the format. Each case starts with Git at `image: v1, sidecar: v1`, deployed.
tools:
  - &local [argocd, argocd ServerSideApply=true, argocd Replace=true, argocd Force=true]
  - &client_side [argocd ServerSideDiff=true, argocd ServerSideDiff=true IncludeMutationWebhook=true]
  - &server_side
    - argocd ServerSideApply=true ServerSideDiff=true
    - argocd ServerSideApply=true ServerSideDiff=true IncludeMutationWebhook=true
  - &replacing [argocd Replace=true ServerSideDiff=true]
  - &flux [kustomize-controller, helm-controller]
  - &asking [*client_side, *server_side, *replacing, *flux]

cases:
  - name: a value is held through other changes, until Git changes it
    under: *asking
    steps:
      - set: {by: tuner, image: v2}
      - quiet
      - git: {note: a}
      - deploy
      - stored: {image: v2, note: a}
      - git: {image: v3}
      - deploy
      - stored: {image: v3}

  - name: Git follows the setter, and is then reverted
    under: *asking
    steps:
      - set: {by: tuner, image: v2}
      - git: {image: v2}
      - deploy
      - git: {image: v1}
      - deploy
      - stored: {image: v1}

  - name: the same while another field stays held
    under: *asking
    steps:
      - set: {by: tuner, image: v2, sidecar: v2}
      - git: {image: v2}
      - deploy
      - git: {image: v1}
      - deploy
      - stored: {image: v1, sidecar: v2}

  - name: the setter goes back to what Git has, while another field stays held
    under: *asking
    steps:
      - set: {by: tuner, image: v2, sidecar: v2}
      - set: {by: tuner, image: v1}
      - deploy
      - git: {image: v3}
      - deploy
      - stored: {image: v3, sidecar: v2}

  - name: what the setter adds stays
    under: *asking
    steps:
      - set: {by: tuner, variable: a}
      - git: {note: a}
      - deploy
      - stored: {variable: a, note: a}

  - name: Git follows an addition, drops it, and then has another value
    under: *asking
    steps:
      - set: {by: tuner, variable: a}
      - git: {variable: a}
      - deploy
      - git: {variable: null, note: a}
      - deploy
      - git: {variable: b}
      - deploy
      - stored: {variable: b}

  - name: the same for a change
    under: *asking
    steps:
      - git: {memory: 1Gi}
      - deploy
      - set: {by: tuner, memory: 2Gi}
      - git: {memory: 2Gi}
      - deploy
      - git: {memory: null, note: a}
      - deploy
      - git: {memory: 3Gi}
      - deploy
      - stored: {memory: 3Gi}

  - name: a member of an atomic map from before the rule is held, until Git changes it
    under: *asking
    steps:
      - git: {pool: a}
      - deploy
      - set: {by: tuner, as: early, pool: b}
      - deploy
      - stored: {pool: b}
      - git: {pool: c}
      - deploy
      - stored: {pool: c}

  - name: Git follows a removal, and is then reverted
    under: *asking
    steps:
      - git: {variable: a, other: a}
      - deploy
      - set: {by: tuner, variable: null}
      - quiet
      - git: {variable: null}
      - deploy
      - git: {variable: a}
      - deploy
      - stored: {variable: a}

  - name: a field that was set before its rule existed is held, until Git changes it
    under: *asking
    steps:
      - set: {by: tuner, as: early, image: v2}
      - deploy
      - stored: {image: v2}
      - git: {image: v3}
      - deploy
      - stored: {image: v3}

  - name: the same beside a recorded field and a drift that is corrected
    under: *asking
    steps:
      - git: {note: a}
      - deploy
      - set: {by: tuner, sidecar: v2}
      - set: {by: tuner, as: early, image: v2}
      - set: {by: intruder, note: b}
      - deploy
      - stored: {image: v2, sidecar: v2, note: a}

  - name: a local diff shows a held value as drift, and an Event says why
    under: *local
    steps:
      - set: {by: tuner, image: v2}
      - outOfSync
      - stored: {image: v2}
      - event: ['.spec.template.spec.containers[name="app"].image', 'rule "tuned"', ServerSideDiff=true, the Application]
      - git: {image: v3}
      - deploy
      - stored: {image: v3}

  - name: and a held count too
    under: *local
    steps:
      - git: {replicas: 2}
      - deploy
      - autoscale: 4
      - outOfSync
      - stored: {replicas: 4}
      - event: [replicas/held, ServerSideDiff=true]

  - name: a local diff misses that Git follows, so a revert is held until someone ends the hold
    under: *local
    steps:
      - set: {by: tuner, image: v2}
      - git: {image: v2}
      - quiet
      - git: {image: v1}
      - outOfSync
      - endHolds
      - deploy
      - stored: {image: v1}

  - name: unless a sync came in between
    under: *local
    steps:
      - set: {by: tuner, image: v2}
      - git: {image: v2, note: a}
      - deploy
      - git: {image: v1}
      - deploy
      - stored: {image: v1}

  - name: a value that Argo CD is told to ignore stays
    under:
      - argocd managedFieldsManagers=tuner RespectIgnoreDifferences=true
      - argocd managedFieldsManagers=tuner RespectIgnoreDifferences=true ServerSideApply=true
      - argocd managedFieldsManagers=tuner RespectIgnoreDifferences=true ServerSideDiff=true
      - argocd managedFieldsManagers=tuner RespectIgnoreDifferences=true Replace=true
      - argocd managedFieldsManagers=tuner
    steps:
      - set: {by: tuner, image: v2}
      - git: {note: a}
      - deploy
      - git: {note: b}
      - deploy
      - stored: {image: v2, note: b}
      - set: {by: tuner, image: v3}
      - git: {note: c}
      - deploy
      - git: {note: d}
      - deploy
      - stored: {image: v3, note: d}

  - name: a sync that deletes the object first keeps nothing
    under: [argocd Replace=true Force=true ServerSideDiff=true]
    steps:
      - set: {by: tuner, image: v2}
      - quiet
      - git: {note: a}
      - deploy
      - stored: {image: v1, note: a}

  - name: an autoscaler's count is held
    under: *asking
    steps:
      - git: {replicas: 2}
      - deploy
      - autoscale: 4
      - quiet
      - git: {note: a}
      - deploy
      - stored: {replicas: 4, note: a}

  - name: a person scales an autoscaled workload in the UI
    under: [argocd ServerSideDiff=true, argocd ServerSideApply=true ServerSideDiff=true]
    steps:
      - git: {replicas: 2}
      - deploy
      - autoscale: 4
      - scaleInUi: 6
      - stored: {replicas: 6}
      - quiet

  - name: Git changes a count that the HPA has not scaled yet
    under:
      - argocd managedFieldsManagers=kube-controller-manager
      - argocd managedFieldsManagers=kube-controller-manager ServerSideApply=true
      - argocd managedFieldsManagers=kube-controller-manager Replace=true
      - *asking
    steps:
      - git: {replicas: 2}
      - deploy
      - autoscale: 2
      - git: {replicas: 3}
      - deploy
      - stored: {replicas: 2}

  - name: a rollback to a manifest with the same value keeps the hold
    under: &rolling_back [*client_side, *server_side, *replacing, helm-controller]
    steps:
      - set: {by: tuner, image: v2}
      - git: {note: a}
      - deployAndRollBack
      - stored: {image: v2, note: null}
      - deploy
      - stored: {image: v2}

  - name: a rollback to one with another value ends it
    under: *rolling_back
    steps:
      - set: {by: tuner, image: v2}
      - git: {image: v2}
      - deployAndRollBack
      - stored: {image: v1}

  - name: a rollback after a corrected drift keeps the hold
    under: [helm-controller]
    steps:
      - git: {note: a}
      - deploy
      - set: {by: tuner, as: early, image: v2}
      - set: {by: intruder, note: b}
      - deploy
      - git: {note: c}
      - deployAndRollBack
      - stored: {image: v2, note: a}

  - name: kubectl set is held, until Git changes
    under: *asking
    steps:
      - set: {by: kubectl-set, image: v2, variable: a}
      - quiet
      - git: {note: a}
      - deploy
      - stored: {image: v2, variable: a}
      - set: {by: kubectl-set, image: v4}
      - quiet
      - git: {image: v3}
      - deploy
      - stored: {image: v3, variable: a}

  - name: and so are the limits that it adds, until Git has them too
    under: *asking
    steps:
      - set: {by: kubectl-set, memory: 2Gi}
      - quiet
      - git: {note: a}
      - deploy
      - stored: {memory: 2Gi}
      - git: {memory: 2Gi}
      - deploy
      - git: {memory: 1Gi}
      - deploy
      - stored: {memory: 1Gi}

  - name: Git follows with another spelling
    under: [*client_side, *server_side, *replacing, kustomize-controller]
    steps:
      - git: {memory: 1Gi}
      - deploy
      - set: {by: tuner, memory: 2Gi}
      - git: {memory: 2048Mi}
      - deploy
      - git: {memory: 1Gi}
      - deploy
      - stored: {memory: 1Gi}

  - name: kubectl set from before the rule is held too
    under: *asking
    steps:
      - set: {by: kubectl-set, as: early, image: v2, variable: a}
      - deploy
      - stored: {image: v2, variable: a}
      - git: {image: v3}
      - deploy
      - stored: {image: v3, variable: a}

  - name: so is a person's change, under a rule for that identity
    under: *asking
    steps:
      - set: {by: kubectl-patch, as: ada, image: v2}
      - quiet
      - git: {note: a}
      - deploy
      - stored: {image: v2}

  - name: once the holds are ended, Flux prunes what kubectl added
    under: [kustomize-controller]
    steps:
      - set: {by: kubectl-set, image: v2, variable: a}
      - endHolds
      - deploy
      - stored: {image: v1, variable: null}

  - name: and so is a kubectl apply, whose entry Argo CD folds
    under: [*server_side, *flux]
    steps:
      - set: {by: kubectl-client-side-apply, as: early, variable: a}
      - git: {note: a}
      - deploy
      - stored: {variable: a}

  - name: a restart rolls the pods once
    under: *asking
    steps:
      - set: {by: kubectl-rollout, restart: now}
      - quiet
      - git: {note: a}
      - deploy
      - stored: {restart: now}
      - revisions: 2

  - name: a hand edit beside a held one is still pruned
    under: [kustomize-controller]
    steps:
      - set: {by: kubectl-set, image: v2, note: a}
      - deploy
      - stored: {image: v2, note: null}

  - name: a protected label and field stay, quietly
    under: [*client_side, *server_side, *flux]
    steps:
      - set: {by: kubectl-label, tier: gold}
      - set: {by: kubectl-patch, wait: 5}
      - quiet
      - git: {note: a}
      - deploy
      - stored: {tier: gold, wait: 5}
      - set: {by: kubectl-label, tier: silver}
      - quiet
      - stored: {tier: silver}

  - name: also from before their rules
    under: [kustomize-controller]
    steps:
      - set: {by: kubectl-label, as: early, tier: gold}
      - set: {by: kubectl-patch, as: early, wait: 5}
      - deploy
      - stored: {tier: gold, wait: 5}

  - name: a migrate rule has a hand edit pruned
    under: [*server_side, *flux]
    steps:
      - set: {by: kubectl-edit, image: v2, variable: a}
      - deploy
      - stored: {image: v1, variable: null}
      - set: {by: kubectl-edit, variable: b}
      - deploy
      - stored: {variable: null}

  - name: but not under a sync that is no server-side apply
    under: *client_side
    steps:
      - set: {by: kubectl-edit, image: v2, variable: a}
      - deploy
      - stored: {image: v1, variable: a}

  - name: a replace drops it anyway
    under: *replacing
    steps:
      - set: {by: kubectl-edit, image: v2, variable: a}
      - deploy
      - stored: {image: v1, variable: null}

  # The user oncall's holds last an hour, and those of night a second.
  - name: an incident, from the hotfix to its end
    under: *asking
    steps:
      - git: {memory: 1Gi}
      - deploy
      - set: {by: kubectl-edit, as: oncall, memory: 2Gi, variable: a}
      - quiet
      - git: {image: v2}
      - deploy
      - holds: end --expired
      - quiet
      - stored: {memory: 2Gi, variable: a, image: v2}
      - holds: end deploy/web
      - deploy
      - stored: {memory: 1Gi, variable: null, image: v2}

  - name: an incident in which Git gets a real change
    under: *asking
    steps:
      - git: {memory: 1Gi}
      - deploy
      - set: {by: kubectl-edit, as: oncall, memory: 2Gi, variable: a}
      - git: {memory: 3Gi}
      - deploy
      - stored: {memory: 3Gi, variable: a}

  - name: an incident whose hotfix is committed
    under: *asking
    steps:
      - set: {by: kubectl-edit, as: oncall, image: v2, variable: a}
      - git: {image: v2, variable: a}
      - deploy
      - holds: end --expired
      - quiet
      - stored: {image: v2, variable: a}

  - name: an incident whose time is up, with the job that marks it
    under: *asking
    steps:
      - git: {memory: 1Gi}
      - deploy
      - set: {by: kubectl-edit, as: night, memory: 2Gi, variable: a}
      - expire
      - holds: end --expired
      - deploy
      - stored: {memory: 1Gi, variable: null}
      - event: [hold/expired, night]

  - name: an incident whose time is up, which Flux needs no job for
    under: *flux
    steps:
      - git: {memory: 1Gi}
      - deploy
      - set: {by: k9s, as: night, memory: 2Gi, variable: a, note: a}
      - expire
      - deploy
      - stored: {memory: 1Gi, variable: null, note: null}

  - name: an incident that only adds an annotation
    under: [*asking, argocd]
    steps:
      - set: {by: kubectl-annotate, as: oncall, note: a}
      - quiet
      - holds: end deploy/web
      - deploy
      - stored: {note: null}

  - name: an incident that only adds to the pods
    under: [*asking, argocd]
    steps:
      - set: {by: kubectl-set, as: oncall, variable: a, cpu: "1", pool: a}
      - quiet
      - holds: end deploy/web
      - deploy
      - stored: {variable: null, cpu: null, pool: null}

  - name: an incident under a local diff
    under: *local
    steps:
      - set: {by: kubectl-set, as: oncall, image: v2, variable: a}
      - outOfSync
      - stored: {image: v2, variable: a}
      - holds: end deploy/web
      - deploy
      - stored: {image: v1, variable: null}

  - name: an incident with a scale
    under: *asking
    steps:
      - git: {replicas: 2}
      - deploy
      - scale: {as: oncall, replicas: 7}
      - deploy
      - stored: {replicas: 7}
      - holds: end deploy/web
      - deploy
      - stored: {replicas: 2}

  - name: an incident with a scale of a count that Git does not have
    under: [*client_side, *server_side, *flux]
    steps:
      - scale: {as: early, replicas: 4}
      - scale: {as: oncall, replicas: 7}
      - git: {note: a}
      - deploy
      - stored: {replicas: 7}
      - holds: end deploy/web
      - deploy
      - stored: {replicas: 4}

  - name: a manifest holds a field of its own, until it no longer says so
    under: *asking
    steps:
      - git: {hold: metadata.annotations.note, note: a}
      - deploy
      - set: {by: kubectl-annotate, note: b}
      - quiet
      - git: {image: v2}
      - deploy
      - stored: {note: b, image: v2}
      # Before a client-side sync, the server-side diff does not show a field that Git has only dropped.
      - git: {hold: null, image: v3}
      - deploy
      - stored: {note: a}
