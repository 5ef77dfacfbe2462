apiVersion: v1
kind: ServiceAccount
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden" "release" .Release) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden" "release" .Release) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [fieldwarden]
    verbs: [get, list, watch]
  {{- if eq .Values.certificate.source "self" }}
  # Limited to a name, `create` allows an apply of that Secret and no POST at all.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [fieldwarden-tls]
    verbs: [get, list, watch, create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden" "release" .Release) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fieldwarden}
{{ include "fieldwarden.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden") }}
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
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
# Label a ClusterRole fieldwarden.io/aggregate-to-reader=true to let fieldwarden read more kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden-reader") }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        fieldwarden.io/aggregate-to-reader: "true"
{{- range $binding, $role := dict "fieldwarden" "fieldwarden" "fieldwarden-reader" "fieldwarden-reader" "fieldwarden-view" "view" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "fieldwarden.metadata" (dict "name" $binding) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
{{ include "fieldwarden.subjects" $ }}
{{- end }}
{{- with .Values.policyReaders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden-policy-reader" "release" $.Release) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [fieldwarden]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden-policy-reader") }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [fieldwarden]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
{{- range $kind, $place := dict "Role" (dict "release" $.Release) "ClusterRole" (dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "fieldwarden.metadata" (set $place "name" "fieldwarden-policy-reader") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: fieldwarden-policy-reader}
subjects:
  {{- range $.Values.policyReaders }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ toJson . }}}
  {{- end }}
{{- end }}
{{- end }}
