# See ../cases.rs for the format.
defaults:
  kind: Pod
  by: mallory
  policy: &policy
    protect:
      - &deny
        name: deny
        resources: [pods, nodes, persistentvolumeclaims, deployments.apps]
        labels: ["d*"]
        annotations: ["d*"]
        taints: ["d*"]
        owners: [{managers: [keeper], users: [keeper]}]
      - &restore {<<: *deny, name: restore, labels: ["r*"], annotations: ["r*"], taints: ["r*"], onViolation: restore}
  old: &kept {labels: {d: "1", r: "1"}, owners: {keeper Apply: [metadata.labels.d, metadata.labels.r]}}

cases:
  # Values
  - {name: a free key passes, new: {<<: *kept, labels: {d: "1", r: "1", free: x}}}
  - {name: a change, new: &changed {<<: *kept, labels: {d: "2", r: "1"}}, findings: ["denied protectedKeys/changed: mallory (manager \"mallory\") changes the label \"d\" on Pod shop/web, against rule \"deny\""]}
  - {name: a removal, new: &removed {labels: {r: "1"}, owners: {keeper Apply: [metadata.labels.r]}}, findings: ["denied protectedKeys/changed: removes the label \"d\""]}
  - {name: a create, old: null, new: {annotations: {d: x}}, findings: ["denied protectedKeys/changed: adds the annotation \"d\""]}
  - {name: the owner passes, as: [keeper], by: keeper, new: *changed}
  - {name: its name alone does not, by: keeper, new: *changed, findings: ["denied protectedKeys/changed: Leave that to manager keeper as user keeper"]}
  - {name: nor its identity under another name, as: [keeper], new: *changed, findings: ["denied protectedKeys/changed: rule \"deny\""]}
  - {name: identity alone decides where no manager shows, as: [keeper], by: null, new: *removed}
  - {name: the scheduler passes, as: ["system:kube-scheduler"], new: *changed}
  - {name: a rule on other namespaces does not apply, policy: {protect: [{<<: *deny, namespaces: [bank]}]}, new: *changed}
  - {name: a key that the API server sets counts against nobody, policy: {protect: [{<<: *deny, annotations: ["*"]}]}, old: null, new: {annotations: {kubernetes.io/limit-ranger: x}}}
  - name: restore puts back the value and its owner, and keeps the rest
    new: &overwritten {labels: {d: "1", r: "2", free: x}, owners: {keeper Apply: [metadata.labels.d], mallory Update: [metadata.labels.free, metadata.labels.r]}}
    findings: ["patched protectedKeys/changed: That is undone"]
    patched: {labels: {d: "1", r: "1", free: x}, owners: {keeper Apply: [metadata.labels.d, metadata.labels.r], mallory Update: [metadata.labels.free]}}
  - name: restore brings back a map that was dropped whole
    old: &annotated {annotations: {r: "1"}, owners: {keeper Apply: [metadata.annotations.r]}}
    new: {}
    findings: ["patched protectedKeys/changed: removes the annotation \"r\""]
    patched: *annotated
  - {name: the validating side denies what it cannot restore, route: /validate/keys, new: *overwritten, findings: ["denied protectedKeys/changed: rule \"restore\""]}
  - {name: the entry that fails open leaves it to that one, route: /validate/fail-open-keys, new: *changed}
  - {name: a denial leaves nothing to restore, new: {<<: *kept, labels: {d: "2", r: "2"}}, findings: ["denied protectedKeys/changed: rule \"deny\""]}
  - {name: warn changes nothing, policy: {<<: *policy, mode: warn}, new: *overwritten, findings: ["warned protectedKeys/changed: not enforced"]}

  # Copies
  - name: a rule on pods covers a template
    <<: {kind: StatefulSet, old: {}, new: {spec: {template: {metadata: {labels: {d: x}}}}}}
    findings: ["denied protectedKeys/changed: adds the label \"d\" in spec.template.metadata"]
  - name: a label that the selector names cannot be restored
    <<: {kind: ReplicaSet, old: null, new: {spec: {selector: {matchLabels: {r: x}}, template: {metadata: {labels: {r: x}}}}}}
    findings: ["denied protectedKeys/changed: rule \"restore\""]
  - name: claim templates are paired by name, not by position
    kind: StatefulSet
    old: &claims {spec: {volumeClaimTemplates: [&data {metadata: {name: data, labels: {r: "1"}}}, &logs {metadata: {name: logs}}]}}
    new: {spec: {volumeClaimTemplates: [*logs, {metadata: {name: data, labels: {r: "2"}}}]}}
    findings: ["patched protectedKeys/changed: changes the label \"r\" in spec.volumeClaimTemplates"]
    patched: {spec: {volumeClaimTemplates: [*logs, *data]}}
  - {name: dropping a whole claim template changes no claim, kind: StatefulSet, old: *claims, new: {spec: {volumeClaimTemplates: [*logs]}}}
  - name: nor does a volume that stops being ephemeral
    old: {spec: {volumes: [{name: a, ephemeral: {volumeClaimTemplate: {metadata: {labels: {d: x}}}}}]}}
    new: {spec: {volumes: [{name: a, emptyDir: {}}]}}

  # Taints
  - name: a taint is its key and effect
    kind: Node
    old: &tainted {spec: {taints: [&gpu {key: d, effect: NoSchedule, value: a}, &free {key: free, effect: NoSchedule}]}}
    new: {spec: {taints: [{<<: *gpu, effect: NoExecute}, *free]}}
    findings: ["denied protectedKeys/changed: adds the taint \"d\" and removes the taint \"d\""]
  - {name: their order and dates do not count, kind: Node, old: *tainted, new: {spec: {taints: [*free, {<<: *gpu, timeAdded: now}]}}}
  - name: a kubelet is restored on its own Node, and never denied
    <<: {kind: Node, as: &kubelet ["system:node:web", "system:nodes"], old: *tainted}
    new: {spec: {taints: [{key: r, effect: NoSchedule}, *free]}}
    findings: ["patched protectedKeys/changed: removes the taint \"d\"", "patched protectedKeys/changed: adds the taint \"r\""]
    patched: {spec: {taints: [*free, *gpu]}}
  - name: a changed value is put back in place
    <<: {kind: Node, as: *kubelet, old: *tainted, new: {spec: {taints: [{<<: *gpu, value: b}, *free]}}}
    findings: ["patched protectedKeys/changed: changes the taint \"d\""]
    patched: *tainted
  - {name: a Node that joins keeps its taints, kind: Node, as: *kubelet, old: null, new: *tainted, findings: ["warned protectedKeys/changed: adds the taint \"d\""]}
  - {name: and passes validation, route: /validate/keys, kind: Node, as: *kubelet, old: null, new: *tainted}

  # Ownership
  - name: a co-claim is dropped
    new: {<<: *kept, owners: &claimed {keeper Apply: [metadata.labels.d, metadata.labels.r], mallory Apply: [metadata.labels.d]}}
    findings: ["patched protectedKeys/claimed: claims the label \"d\""]
    patched: *kept
  - {name: a co-owner from before may let go, old: {<<: *kept, owners: *claimed}, new: *kept}
  - name: a renamed entry is put back
    new: &renamed {<<: *kept, owners: {other Apply: [metadata.labels.d], keeper Apply: [metadata.labels.r]}}
    findings: ["patched protectedKeys/ownershipForged: gives the label \"d\" to manager \"other\" and takes the label \"d\" from manager \"keeper\""]
    patched: *kept
  - {name: an owner's identity may rename it, as: [keeper], new: *renamed}
  - name: a rule in audit excuses no forgery
    policy: {protect: [*deny, {<<: *deny, name: trial, mode: audit, owners: [{managers: [other], users: [mallory]}]}]}
    new: {<<: *kept, owners: {keeper Apply: [metadata.labels.r]}}
    findings: ["patched protectedKeys/ownershipForged: against rule \"deny\""]
    patched: *kept
  - name: a subresource that discards a label does not move its owner
    via: resize
    new: *removed
    findings: ["patched protectedKeys/ownershipForged: takes the label \"d\" from manager \"keeper\""]
    patched: {<<: *kept, labels: {r: "1"}}
  - {name: a Deployment's status discards labels, kind: Deployment, via: status, new: *changed}
  - {name: a Pod's does not, via: status, new: *changed, findings: ["denied protectedKeys/changed: changes the label"]}
  - {name: a scale has no keys, kind: Deployment, via: scale, new: {}}

  # Stored objects
  - {name: the owner's keys are in order, inspect: audit}
  - {name: a wrong owner is repaired, inspect: audit, old: {<<: *kept, owners: *claimed}, findings: ["repairable protectedKeys/wrongOwner: Manager \"mallory\" owns the label \"d\""], patched: *kept}
  - {name: but not under a rule in audit, inspect: audit, policy: {<<: *policy, mode: audit}, old: {<<: *kept, owners: *claimed}, findings: ["reported protectedKeys/wrongOwner: once the mode is enforce"]}
  - {name: a rule of identities cannot tell a wrong manager, inspect: audit, policy: {protect: [{<<: *deny, owners: [{users: [keeper]}]}]}, old: {<<: *kept, owners: *claimed}}
