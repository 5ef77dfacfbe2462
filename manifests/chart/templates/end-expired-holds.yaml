{{- /* `helm upgrade --reuse-values` from a chart without this job has none of its values. */}}
{{- $job := .Values.endExpiredHolds | default dict }}
{{- if $job.resources }}
{{- $name := "fieldwarden-end-expired-holds" }}
{{- $restricted := include "fieldwarden.restricted" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
{{ include "fieldwarden.metadata" (dict "name" $name "release" .Release) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "fieldwarden.metadata" (dict "name" $name "release" .Release) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [fieldwarden]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "fieldwarden.metadata" (dict "name" $name) }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [fieldwarden]
    verbs: [get]
  {{- range $job.resources }}
  {{- $parts := splitn "." 2 . }}
  - apiGroups: [{{ $parts._1 | default "" | toJson }}]
    resources: [{{ $parts._0 | toJson }}]
    verbs: [list, patch]
  {{- end }}
{{- range $kind, $place := dict "Role" (dict "release" .Release) "ClusterRole" (dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "fieldwarden.metadata" (set $place "name" $name) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "fieldwarden.metadata" (dict "name" $name "release" .Release) }}
spec:
  schedule: {{ $job.schedule | default "* * * * *" | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      # The next run is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 600
      template:
        metadata:
          labels:
            # Not the server's label, by which its Service would send reviews here.
            app.kubernetes.io/name: {{ $name }}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          enableServiceLinks: false
          securityContext:
            {{- toYaml (.Values.podSecurityContext | default $restricted.pod) | nindent 12 }}
          containers:
            - name: fieldwarden
              image: {{ include "fieldwarden.image" . }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              args: [holds, end, --expired, --all-namespaces, {{ join "," $job.resources | toJson }}]
              resources:
                {{- toYaml .Values.resources | nindent 16 }}
              securityContext:
                {{- toYaml (.Values.securityContext | default $restricted.container) | nindent 16 }}
          {{- $optional := pick .Values "nodeSelector" "tolerations" }}
          {{- range $field, $value := set $optional "imagePullSecrets" .Values.image.pullSecrets }}
          {{- if $value }}
          {{- toYaml (dict $field $value) | nindent 10 }}
          {{- end }}
          {{- end }}
{{- end }}
