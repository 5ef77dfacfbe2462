apiVersion: fieldwarden.io/v1
kind: Test
policy: injected-ca.yaml
cases:
  - name: a deploy leaves the injected CA
    old: &live
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: widgets.example.com
        managedFields:
          - manager: cert-manager-cainjector
            operation: Update
            apiVersion: apiextensions.k8s.io/v1
            fieldsV1: {"f:spec": {"f:conversion": {"f:webhook": {"f:clientConfig": {"f:caBundle": {}}}}}}
      spec:
        conversion:
          webhook:
            clientConfig: {caBundle: Y2E=}
    new: &manifest
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: widgets.example.com
      spec:
        conversion:
          webhook:
            clientConfig: {caBundle: ""}
    as: ci
    manager: argocd-controller
    expect: patched
    findings: [hold/held]
  - name: a person can set it back
    old: *live
    new: *manifest
    as: alice
    manager: kubectl-edit
    expect: allowed
    findings: []
