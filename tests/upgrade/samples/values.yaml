# Every chart value of 0.1.0. Never edit this.
image:
  repository: fieldwarden
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
replicas: 2
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 128Mi
policy:
  mode: enforce
excludedNamespaces: []
certificate:
  source: self
  secretName: fieldwarden-serving
  publishCA: true
  issuerRef: {}
rbac:
  extraRules: []
hostNetwork:
  enabled: false
  port: 19443
  adminPort: 19080
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}
extraEnv: []
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
createNamespace: false
