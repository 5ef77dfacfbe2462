# See ../cases.rs for the format.
defaults:
  kind: ConfigMap
  by: new
  policy: {migrate: [&rule {name: agent, resources: [configmaps], from: [old], to: new, abandoned: [gone]}]}
  old: &legacy {labels: &labels {team: a, other: b}, owners: {old Update: [metadata.labels.other, metadata.labels.team]}}
  new: &shared {labels: *labels, owners: {new Apply: [metadata.labels.team], old Update: [metadata.labels.other, metadata.labels.team]}}

cases:
  - name: a declared key is handed over, and the others stay
    findings: ["patched migration/legacyEntry: keeps new from pruning the label \"team\""]
    patched: &migrated {labels: *labels, owners: {new Apply: [metadata.labels.team], old Update: [metadata.labels.other]}}
  - {name: a second apply has nothing to do, old: *migrated, new: *migrated}
  - {name: another writer moves nothing, by: bystander}
  - {name: nor does another resource, kind: Secret}
  - {name: nor a subresource, via: status}
  - {name: nor the validating side, route: /validate}
  - {name: warn changes nothing, policy: {migrate: [{<<: *rule, mode: warn}]}, findings: ["warned migration/legacyEntry: not enforced"]}
  - name: an apply that declares nothing takes what was abandoned, and the emptied entry goes
    old: &abandoned {labels: {gone: x}, owners: {old Update: [metadata.labels.gone]}}
    new: *abandoned
    findings: ["patched migration/legacyEntry: the label \"gone\""]
    patched: {labels: {gone: x}, owners: {new Apply: [metadata.labels.gone]}}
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
  - {name: a stored legacy entry is repaired, inspect: audit, findings: ["repairable migration/legacyEntry: An old entry of old"], patched: *migrated}
  - {name: without an Apply entry there is nobody to hand it to, inspect: audit, new: *legacy}
