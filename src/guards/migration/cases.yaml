# See ../cases.rs for the format.
defaults:
  kind: ConfigMap
  by: new
  policy: {migrate: [&rule {name: agent, resources: [configmaps], from: [old], to: new, abandoned: [gone]}]}
  old: &legacy {labels: &labels {team: a, other: b}, owners: {old Update: [metadata.labels.other, metadata.labels.team]}}
  new: &shared {labels: *labels, owners: {new Apply: [metadata.labels.team], old Update: [metadata.labels.other, metadata.labels.team]}}

cases:
  - name: a declared key is handed over, and the others stay
    findings: ["patched migration/legacyEntry: \"old\" set the label \"team\""]
    parties: {rule: agent, field: .metadata.labels.team, manager: new, owners: [old]}
    patched: &migrated {labels: *labels, owners: {new Apply: [metadata.labels.team], old Update: [metadata.labels.other]}}
  - {name: a second apply has nothing to do, old: *migrated, new: *migrated}
  - {name: another writer moves nothing, by: bystander}
  - {name: nor does another resource, kind: Secret}
  - {name: nor a subresource, via: status}
  - {name: nor the validating side, route: /validate}
  - {name: warn changes nothing, policy: {migrate: [{<<: *rule, mode: warn}]}, findings: ["warned migration/legacyEntry: not enforced"]}
  - name: an apply that no longer declares anything takes what was abandoned, and the emptied entry goes
    old: {labels: {gone: x, team: a}, owners: {new Apply: [metadata.labels.team], old Update: [metadata.labels.gone]}}
    new: &abandoned {labels: {gone: x}, owners: {old Update: [metadata.labels.gone]}}
    findings: ["patched migration/legacyEntry: the label \"gone\""]
    patched: {labels: {gone: x}, owners: {new Apply: [metadata.labels.gone]}}
  - {name: an empty patch is no apply, old: *abandoned, new: *abandoned}
  - {name: a create is no apply, old: null, new: *abandoned}
  - {name: nor is an update, old: *abandoned, new: {labels: {gone: x, a: b}, owners: {new Update: [metadata.labels.a], old Update: [metadata.labels.gone]}}}
  - name: a protected key is not handed to a writer who may not own it
    policy: &protected {migrate: [*rule], protect: [&team {name: team, resources: [configmaps], labels: [team], owners: [{users: [keeper]}]}]}
    old: *shared
  - {name: but to one who may, as: [keeper], policy: *protected, old: *shared, findings: ["patched migration/legacyEntry: team"], patched: *migrated}
  - {name: a protect rule in audit does not stand in the way, policy: {migrate: [*rule], protect: [{<<: *team, mode: audit}]}, old: *shared, findings: ["patched migration/legacyEntry: team"], patched: *migrated}
  - {name: anyone may make the edit that a migration would, by: fieldwarden-repair, policy: *protected, old: *shared, new: *migrated}
  - name: unless that migration is not enforced
    policy: {migrate: [{<<: *rule, mode: warn}], protect: [*team]}
    <<: {by: fieldwarden-repair, old: *shared, new: *migrated}
    findings: ["patched protectedKeys/ownershipForged: from manager \"old\""]
    patched: *shared
  - {name: a stored legacy entry is repaired, inspect: audit, findings: ["repairable migration/legacyEntry: Manager \"old\" set"], patched: *migrated}
  - {name: without an Apply entry there is nobody to hand it to, inspect: audit, new: *legacy}
  - {name: a selector leaves other objects alone, policy: {migrate: [{<<: *rule, selector: {matchLabels: {team: b}}}]}}

  # Fields
  - name: a hand edit gives the applier what it had declared, even if it took all of that, and the rest is parked
    <<: &hotfix {by: old, policy: {migrate: [&all {<<: *rule, fields: ["*"]}]}, old: &applied {data: {a: "1"}, owners: {new Apply: [data.a]}}}
    new: &edited {data: &two {a: "2", b: "1"}, owners: {old Update: [data.a, data.b]}}
    findings: ["patched migration/legacyEntry: Manager \"old\" set the field .data.a and the field .data.b"]
    parties: {rule: agent, field: .data.a, otherFields: [.data.b], manager: new, owners: [old]}
    patched: &handed {data: *two, owners: {new Apply: [data.a, MIGRATED], old Update: [PARKED.data.b]}}
  - &pruning
    <<: *hotfix
    name: the next apply prunes what is parked
    by: new
    old: *handed
    new: {data: {a: "1", b: "1"}, owners: {new Apply: [data.a], old Update: [PARKED.data.b]}}
    findings: ["patched migration/legacyEntry: prunes what this apply does not declare"]
    patched: *applied
  - {<<: *pruning, name: unless it declares that, new: {data: *two, owners: {new Apply: [data.a, data.b], old Update: [PARKED.data.b]}}, findings: [&unlisted "patched migration/legacyEntry: Its list is removed"], patched: {data: *two, owners: {new Apply: [data.a, data.b]}}}
  - {<<: *pruning, name: or another manager has taken it, new: {data: *two, owners: {new Apply: [data.a], old Update: [PARKED.data.b], third Update: [data.b]}}, findings: [*unlisted], patched: {data: *two, owners: {new Apply: [data.a], third Update: [data.b]}}}
  - {<<: *pruning, name: an empty patch prunes nothing, new: *handed, findings: [], patched: null}
  - <<: *pruning
    name: what can no longer be removed goes back to its manager
    new: {immutable: true, data: *two, owners: {new Apply: [data.a], old Update: [PARKED.data.b], third Update: [immutable]}}
    findings: ["patched migration/legacyEntry: cannot be pruned safely"]
    patched: {immutable: true, data: *two, owners: {new Apply: [data.a], old Update: [data.b], third Update: [immutable]}}
  - <<: *pruning
    name: an apply also prunes what an old entry still owns
    old: {data: *two, owners: {old Update: [data.a, data.b]}}
    new: &left {data: *two, owners: {new Apply: [data.a], old Update: [data.a, data.b]}}
    findings: ["patched migration/legacyEntry: prunes what this apply does not declare"]
    patched: {data: {a: "2"}, owners: {new Apply: [data.a]}}
  - {<<: *hotfix, name: repair parks it, inspect: audit, new: *left, findings: ["repairable migration/legacyEntry: .data.b"], patched: *handed}
  - {<<: *hotfix, name: and marks the applier again after an apply that we missed, inspect: audit, new: &missed {data: *two, owners: {new Apply: [data.a], old Update: [PARKED.data.b]}}, findings: ["repairable migration/legacyEntry: .data.b"], patched: *handed}
  - {<<: *hotfix, name: release gives it back, inspect: release, policy: {}, new: *missed, findings: ["repairable migration/legacyEntry: .data.b"], patched: {data: *two, owners: {new Apply: [data.a], old Update: [data.b]}}}
  - {<<: *hotfix, name: or hands it over where no webhook would prune it, inspect: audit, uninstalled: true, new: *left, findings: ["repairable migration/legacyEntry: .data.b"], patched: {data: *two, owners: {new Apply: [data.a, data.b]}}}
  - {<<: *hotfix, name: but not on another's write, by: bystander, new: *left}
  - {<<: *hotfix, name: nor without an Apply entry, old: {}, new: *edited}
  - {<<: *hotfix, name: nor if two appliers match, policy: {migrate: [{<<: *all, to: "new*"}]}, new: {data: *two, owners: {new Apply: [data.a], newer Apply: [data.a], old Update: [data.b]}}}
  - {<<: *hotfix, name: only what the paths select goes, policy: {migrate: [{<<: *all, fields: [data.b]}]}, new: *edited, findings: ["patched migration/legacyEntry: .data.b"], patched: &only_b {data: *two, owners: {new Apply: [MIGRATED], old Update: [data.a, PARKED.data.b]}}}
  - {<<: *hotfix, name: a protected field stays, as: [keeper], policy: {migrate: [*all], protect: [&a {name: a, resources: [configmaps], fields: [data.a], owners: [{users: [keeper]}]}]}, new: *edited, findings: ["patched migration/legacyEntry: .data.b"], patched: *only_b}
  - {<<: *hotfix, name: unless its rule lists the applier, policy: {migrate: [*all], protect: [{<<: *a, owners: [{managers: [old, new]}]}]}, new: *edited, findings: ["patched migration/legacyEntry: .data.a"], patched: *handed}
  - name: what must never be pruned stays, with the map around it
    <<: *hotfix
    kind: Deployment
    old: {}
    policy: {migrate: [{<<: *all, resources: [deployments.apps], fields: ["*", metadata, status]}]}
    new:
      metadata:
        finalizers: [a]
        managedFields:
          - {manager: new, operation: Apply, apiVersion: apps/v1, fieldsV1: {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"app"}': {".": {}, "f:name": {}}}}}}}}
          - {manager: old, operation: Update, apiVersion: apps/v1, subresource: scale, fieldsV1: {"f:spec": {"f:paused": {}}}}
          - {manager: old, operation: Update, apiVersion: apps/v1beta1, fieldsV1: {"f:spec": {"f:paused": {}}}}
          - manager: old
            operation: Update
            apiVersion: apps/v1
            fieldsV1:
              "f:metadata": {"f:finalizers": {".": {}, 'v:"a"': {}}, "f:ownerReferences": {".": {}, 'k:{"uid":"a"}': {}}}
              "f:spec": {"f:replicas": {}, "f:template": {"f:metadata": {"f:annotations": {".": {}, "f:kubectl.kubernetes.io/restartedAt": {}}}}}
      spec: {replicas: 5, paused: true}
  - name: half of an added item is not handed over
    <<: *hotfix
    kind: Pod
    policy: {migrate: [{<<: *all, resources: [pods], fields: ["spec.containers[*].image"]}]}
    old: {owners: {new Apply: ["spec.containers[name=app]._", "spec.containers[name=app].image"]}}
    new:
      spec: &containers {containers: [{name: app, image: a}, {name: debug, image: b}]}
      owners: {new Apply: ["spec.containers[name=app]._"], old Update: ["spec.containers[name=app].image", "spec.containers[name=debug]._", "spec.containers[name=debug].image"]}
    findings: ["patched migration/legacyEntry: set the field .spec.containers[name=\"app\"].image on"]
    patched:
      spec: *containers
      owners: {new Apply: ["spec.containers[name=app]._", "spec.containers[name=app].image"], old Update: ["spec.containers[name=debug]._", "spec.containers[name=debug].image"]}
  - name: nor is a member of another manager's struct, but a key of its map is
    <<: *hotfix
    kind: Pod
    policy: {migrate: [{<<: *all, resources: [pods]}]}
    old: {}
    new:
      spec: &shared_spec {hostname: a, dnsConfig: {searches: [a], nameservers: [b]}, nodeSelector: {a: a, b: b}}
      owners: {new Apply: [spec.hostname], injector Update: [spec.dnsConfig.searches, spec.nodeSelector.a], old Update: [spec.dnsConfig.nameservers, spec.nodeSelector.b]}
    findings: ["patched migration/legacyEntry: set the field .spec.nodeSelector.b on"]
    patched:
      spec: *shared_spec
      owners: {new Apply: [spec.hostname, MIGRATED], injector Update: [spec.dnsConfig.searches, spec.nodeSelector.a], old Update: [spec.dnsConfig.nameservers, PARKED.spec.nodeSelector.b]}
  - {<<: *hotfix, name: what cannot be removed stays, new: {immutable: true, data: *two, owners: {new Apply: [data.a], old Update: [data.b, immutable]}}}
  - name: unless the applier declares it
    <<: *hotfix
    by: new
    old: {immutable: true, data: *two, owners: {old Update: [data.a, data.b, immutable]}}
    new: {immutable: true, data: *two, owners: {new Apply: [data.a], old Update: [data.a, data.b, immutable]}}
    findings: ["patched migration/legacyEntry: set the field .data.a on"]
    patched: {immutable: true, data: *two, owners: {new Apply: [data.a], old Update: [data.b, immutable]}}
  - {<<: *hotfix, name: a pattern does not catch the control plane, by: new, old: {}, policy: {migrate: [{<<: *all, from: ["kube*"]}]}, new: {data: *two, owners: {new Apply: [data.a], kube-controller-manager Update: [data.b]}}}
  - name: what is parked under a rule that has gone is audited, and goes back
    <<: *hotfix
    policy: {}
    inspect: audit
    old: &stranded {data: *two, owners: {new Apply: [data.a], old Update: [PARKED.data.b]}}
    new: null
    findings: ["repairable migration/legacyEntry: no 409 protects it"]
    patched: {data: *two, owners: {new Apply: [data.a], old Update: [data.b]}}
  - name: a made-up list is no way to own a protected field
    <<: *hotfix
    policy: {protect: [{name: p, resources: [configmaps], fields: [data.b], owners: [{managers: [keeper]}]}]}
    inspect: release
    old: *stranded
    new: null
    findings: ["repairable migration/legacyEntry: Nothing that manager"]
    patched: {data: *two, owners: {new Apply: [data.a]}}
  - name: a claim on a map goes with its last key, though the map stays
    <<: *hotfix
    by: new
    old: {}
    new: {data: {a: a, map: {edited: a, default: b}}, owners: {new Apply: [data.a], old Update: [data.map._, data.map.edited]}}
    findings: ["patched migration/legacyEntry: .data.map.edited"]
    patched: {data: {a: a, map: {default: b}}, owners: {new Apply: [data.a]}}
  - name: a claim on the annotations alone does not take our record along
    <<: *hotfix
    by: new
    old: &only_the_record {data: {a: a}, annotations: {fieldwarden.io/held-fields: x}, owners: {old Update: [metadata.annotations]}}
    new: {<<: *only_the_record, owners: {new Apply: [data.a], old Update: [metadata.annotations]}}
