# See ../cases.rs for the format.
defaults:
  kind: Secret
  by: operator
  cluster: &both {ConfigMap/a: {}, ConfigMap/b: {}}
  old: {refs: ["!ConfigMap/a"]}

cases:
  # The controller
  - {name: an unrelated edit passes, new: {refs: ["!ConfigMap/a"], labels: {a: b}}}
  - {name: a first controller passes, old: {}, new: {refs: ["!ConfigMap/a"]}}
  - {name: a second owner passes, new: {refs: ["!ConfigMap/a", ConfigMap/b]}}
  - {name: two controllers, new: {refs: ["!ConfigMap/a", "!ConfigMap/b"]}, findings: ["denied controllerRefs/multiple: ConfigMap \"a\" and ConfigMap \"b\""]}
  - {name: one controller twice is one, new: {refs: ["!ConfigMap/a", "!ConfigMap/a"]}}
  - {name: a takeover, new: &stolen {refs: ["!ConfigMap/b"]}, findings: ["denied controllerRefs/takeover: which still exists, so ConfigMap \"b\" cannot take it"]}
  - {name: a takeover needs no lookup, cluster: null, new: *stolen, findings: ["denied controllerRefs/takeover: is controlled by ConfigMap \"a\", so"]}
  - {name: the validating route finds it too, route: /validate, new: *stolen, findings: ["denied controllerRefs/takeover: cannot take it"]}
  - {name: the route of another guard does not, route: /mutate/keys, new: *stolen}
  - {name: a controller that is gone may be replaced, cluster: {ConfigMap/b: {}}, new: *stolen}
  - {name: so may one that is terminating, cluster: {ConfigMap/a: &terminating {metadata: {deletionTimestamp: now}}, ConfigMap/b: {}}, new: *stolen}
  - {name: a built-in controller passes, as: ["system:kube-controller-manager"], new: *stolen}
  - {name: a resource that is not listed passes, policy: {controllerRefs: {resources: [pods]}}, new: *stolen}
  - {name: a check can be lowered, policy: {controllerRefs: {checks: {takeover: warn}}}, new: *stolen, findings: ["warned controllerRefs/takeover: not enforced"]}
  - {name: a pod's status cannot change references, kind: Pod, via: status, new: *stolen}
  - {name: a Deployment's can, kind: Deployment, via: status, new: *stolen, findings: ["denied controllerRefs/takeover: Deployment shop/web"]}
  - name: a listed transfer passes
    policy: &transfer {controllerRefs: {transfers: [{resources: [secrets], from: ConfigMap, to: "*", by: [{users: [mover]}]}]}}
    as: [mover]
    new: *stolen
  - {name: only for its writer, policy: *transfer, new: *stolen, findings: ["denied controllerRefs/takeover: controllerRefs.transfers"]}
  - name: an operator hands its object to another of its kinds
    cluster: null
    old: &operated {refs: ["!Db.example.com/a"], owners: {operator Update: ["metadata.ownerReferences[uid=a]"]}}
    new: &moved {refs: ["!Backup.example.com/b"]}
    findings: ["warned controllerRefs/handOver: now hands it to Backup \"b\""]
  - {name: a policy that switched takeover off gets no finding, policy: {controllerRefs: {checks: {takeover: "off"}}}, cluster: null, old: *operated, new: *moved}
  - {name: another manager may not, by: rival, cluster: null, old: *operated, new: *moved, findings: ["denied controllerRefs/takeover: Db \"a\""]}
  - {name: nor is a move within a kind one, cluster: null, old: *operated, new: {refs: ["!Db.example.com/b"]}, findings: ["denied controllerRefs/takeover: Db \"b\""]}

  # Letting go
  - {name: dropping a living controller, new: {}, findings: ["warned controllerRefs/release: away from its controller"]}
  - {name: dropping one that cannot be read is no finding, cluster: null, new: {}}
  - name: dropping another manager's owner
    old: &shared {refs: [ConfigMap/a], owners: {first Update: ["metadata.ownerReferences[uid=a]"]}}
    new: {}
    findings: ["warned controllerRefs/release: set by first"]
  - {name: dropping one's own passes, by: first, old: *shared, new: {}}

  # Where a reference leads
  - {name: a missing owner, old: null, new: &lost {refs: [ConfigMap/a, ConfigMap/gone]}, findings: ["denied controllerRefs/danglingOwner: does not exist in namespace shop"]}
  - {name: another UID, cluster: {ConfigMap/a: {metadata: {uid: other}}}, old: null, new: {refs: [ConfigMap/a]}, findings: ["denied controllerRefs/danglingOwner: has the UID other, not a"]}
  - {name: a failed lookup is no finding, cluster: null, old: null, new: *lost}
  - {name: a dead reference that was already there blocks nothing, old: {refs: [ConfigMap/gone]}, new: *lost}
  - name: strip drops the reference and the claim on it
    policy: {controllerRefs: {onDanglingOwner: strip}}
    old: null
    new: {<<: *lost, owners: {velero Update: ["metadata.ownerReferences[uid=a]", "metadata.ownerReferences[uid=gone]"]}}
    findings: ["patched controllerRefs/danglingOwner: The reference is dropped"]
    patched: {refs: [ConfigMap/a], owners: {velero Update: ["metadata.ownerReferences[uid=a]"]}}
  - {name: a kind that is not served, old: null, new: {refs: [Gadget/a]}, findings: ["warned controllerRefs/scope: serves no such kind"]}
  - name: a namespaced owner of a cluster-scoped object
    <<: {kind: Node, policy: {controllerRefs: {resources: [nodes]}}, old: null, new: {refs: [ConfigMap/a]}}
    findings: ["warned controllerRefs/scope: is cluster-scoped"]
  - name: a cycle
    cluster: {ConfigMap/a: {refs: [ConfigMap/b]}, ConfigMap/b: {refs: [Secret/web]}}
    <<: {old: {}, new: {refs: [ConfigMap/a]}}
    findings: ["warned controllerRefs/cycle: ConfigMap \"a\", which is owned by ConfigMap \"b\", which is owned by Secret \"web\""]

  # Adoption and selectors
  - {name: adoption by a terminating owner, cluster: {ConfigMap/b: *terminating}, old: {}, new: *stolen, findings: ["warned controllerRefs/badAdoption: that owner is terminating"]}
  - {name: adoption of what is terminating, old: *terminating, new: *stolen, findings: ["warned controllerRefs/badAdoption: it is terminating"]}
  - name: adoption of a pod that the owner does not select
    cluster: &set {ReplicaSet.apps/set: &selecting {spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}}}}
    <<: {kind: Pod, old: {}, new: {refs: ["!ReplicaSet.apps/set"], labels: {app: other}}}
    findings: ["warned controllerRefs/badAdoption: selector does not match"]
  - {name: adoption of one that it selects passes, cluster: *set, kind: Pod, old: {}, new: {refs: ["!ReplicaSet.apps/set"], labels: {app: web}}}
  - {name: two workloads with one selector, cluster: *set, kind: StatefulSet, old: null, new: *selecting, findings: ["warned controllerRefs/selectorOverlap: ReplicaSet \"set\""]}
  - {name: a Job with a generated selector cannot overlap, cluster: *set, kind: Job, old: null, new: *selecting}
  - name: a Deployment and the orphan that it will adopt do not
    cluster: {ReplicaSet.apps/set: {<<: *selecting, labels: {app: web, pod-template-hash: x}}}
    <<: {kind: Deployment, old: null, new: *selecting}

  # Stored objects
  - {name: living owners are in order, inspect: audit}
  - name: an audit never edits a reference
    <<: {inspect: audit, policy: {controllerRefs: {onDanglingOwner: strip}}, old: *lost}
    findings: ["reported controllerRefs/danglingOwner: ConfigMap \"gone\""]
