# OpenShift injects its service CA where manifests have nothing, or an empty value.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: service-ca-config-maps
    resources: [configmaps]
    fields: ['data["service-ca.crt"]']
    for: [{managers: [service-ca-operator]}]
  - name: service-ca-crds
    resources: [customresourcedefinitions.apiextensions.k8s.io]
    fields: [spec.conversion.webhook.clientConfig.caBundle]
    for: [{managers: [service-ca-operator]}]
  - name: service-ca-api-services
    resources: [apiservices.apiregistration.k8s.io]
    fields: [spec.caBundle]
    for: [{managers: [service-ca-operator]}]
