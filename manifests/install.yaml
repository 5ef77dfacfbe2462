# Rendered from the chart by manifests/render.sh. Install with: kubectl apply --server-side -f FILE
---
apiVersion: v1
kind: Namespace
metadata:
  name: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fieldwarden
  namespace: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fieldwarden
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fieldwarden
  namespace: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fieldwarden
  namespace: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
data:
  policy.yaml: |
    apiVersion: fieldwarden.io/v1
    kind: Policy
    mode: enforce
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fieldwarden
  labels:
    app.kubernetes.io/name: fieldwarden
rules:
  # Without `create`, so that deleting them switches fieldwarden off.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [fieldwarden]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  # For the audit of hand edits. The role `view` leaves these out.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get, list, watch]
---
# Label a ClusterRole fieldwarden.io/aggregate-to-reader=true to let fieldwarden read more kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fieldwarden-reader
  labels:
    app.kubernetes.io/name: fieldwarden
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        fieldwarden.io/aggregate-to-reader: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fieldwarden
  labels:
    app.kubernetes.io/name: fieldwarden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fieldwarden}
subjects:
  - kind: ServiceAccount
    name: fieldwarden
    namespace: "fieldwarden"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fieldwarden-reader
  labels:
    app.kubernetes.io/name: fieldwarden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fieldwarden-reader}
subjects:
  - kind: ServiceAccount
    name: fieldwarden
    namespace: "fieldwarden"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fieldwarden-view
  labels:
    app.kubernetes.io/name: fieldwarden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects:
  - kind: ServiceAccount
    name: fieldwarden
    namespace: "fieldwarden"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fieldwarden
  namespace: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [fieldwarden]
    verbs: [get, list, watch]
  # Limited to a name, `create` allows an apply of that Secret and no POST at all.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [fieldwarden-tls]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fieldwarden
  namespace: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fieldwarden}
subjects:
  - kind: ServiceAccount
    name: fieldwarden
    namespace: "fieldwarden"
---
apiVersion: v1
kind: Service
metadata:
  name: fieldwarden
  namespace: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
spec:
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: fieldwarden
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fieldwarden
  namespace: "fieldwarden"
  labels:
    app.kubernetes.io/name: fieldwarden
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: fieldwarden
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fieldwarden
    spec:
      serviceAccountName: fieldwarden
      # The Service's own variables would start with FIELDWARDEN_ too.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fieldwarden
          image: "fieldwarden:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --namespace=fieldwarden
            - --listen=[::]:10250
            - --admin-listen=[::]:8080
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fieldwarden
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fieldwarden
---
# A shell: the server applies the CA, the rules and the conditions under its own field manager.
# It also adds four copies of the first entry, for handed-back counts and held fields; two of them fail closed.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: fieldwarden
  labels:
    app.kubernetes.io/name: fieldwarden
  annotations:
    # Keeps AKS from rewriting the namespace selectors.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: replicas.fieldwarden.io
    clientConfig:
      service:
        name: fieldwarden
        namespace: "fieldwarden"
        path: /mutate/replicas
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","fieldwarden"]
  - name: references.fieldwarden.io
    clientConfig:
      service:
        name: fieldwarden
        namespace: "fieldwarden"
        path: /mutate/references
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","fieldwarden"]
  - name: keys.fieldwarden.io
    clientConfig:
      service:
        name: fieldwarden
        namespace: "fieldwarden"
        path: /mutate/keys
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","fieldwarden"]
---
# A shell too. The entry that fails closed is only called for writes that change an enforced key.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: fieldwarden
  labels:
    app.kubernetes.io/name: fieldwarden
  annotations:
    # Keeps AKS from rewriting the namespace selectors.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: enforced-keys.fieldwarden.io
    clientConfig:
      service:
        name: fieldwarden
        namespace: "fieldwarden"
        path: /validate/keys
    failurePolicy: Fail
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","fieldwarden"]
  - name: fail-open-keys.fieldwarden.io
    clientConfig:
      service:
        name: fieldwarden
        namespace: "fieldwarden"
        path: /validate/fail-open-keys
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","fieldwarden"]
---
# Without this, a lookup queues behind the very writes that are waiting for it. Lists and watches
# that nobody waits for keep their usual, lower priority.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: fieldwarden
  labels:
    app.kubernetes.io/name: fieldwarden
spec:
  priorityLevelConfiguration:
    name: "workload-high"
  # After Kubernetes' own controllers, and before the 9000 of all other ServiceAccounts.
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: fieldwarden
            namespace: "fieldwarden"
      resourceRules:
        - {verbs: [get], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
        - verbs: [list]
          apiGroups: [autoscaling, keda.sh]
          resources: [horizontalpodautoscalers, scaledobjects]
          namespaces: ["*"]
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: [/api/*, /apis/*]}
