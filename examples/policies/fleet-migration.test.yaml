apiVersion: fieldwarden.io/v1
kind: Test
policy: fleet-migration.yaml
cases:
  - name: the new manager takes over what it declares
    old: &shared
      apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
        labels: {team: shop}
        managedFields:
          - manager: fleetagent
            operation: Update
            apiVersion: v1
            fieldsV1: {"f:metadata": {"f:labels": {"f:team": {}}}}
          - manager: fleet-agent-namespace-metadata
            operation: Apply
            apiVersion: v1
            fieldsV1: {"f:metadata": {"f:labels": {"f:team": {}}}}
    new: *shared
    as: fleet
    manager: fleet-agent-namespace-metadata
    expect: patched
    findings: [migration/legacyEntry]
  - name: another manager's write changes nothing
    old: *shared
    new: *shared
    as: alice
    manager: kubectl-label
    expect: allowed
    findings: []
