# cert-manager injects a CA that charts ship empty. The API server calls no webhook for webhook configurations, so leave
# caBundle out of those manifests.
apiVersion: fieldwarden.io/v1
kind: Policy
hold:
  - name: cert-manager-crds
    resources: [customresourcedefinitions.apiextensions.k8s.io]
    fields: [spec.conversion.webhook.clientConfig.caBundle]
    for: [{managers: [cert-manager-cainjector]}]
  - name: cert-manager-api-services
    resources: [apiservices.apiregistration.k8s.io]
    fields: [spec.caBundle]
    for: [{managers: [cert-manager-cainjector]}]
