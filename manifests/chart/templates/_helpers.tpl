{{- define "fieldwarden.label" -}}
app.kubernetes.io/name: fieldwarden
{{- end }}

{{/* Takes the object's name and, if it is namespaced, the release. */}}
{{- define "fieldwarden.metadata" -}}
metadata:
  name: {{ .name }}
  {{- with .release }}
  namespace: {{ .Namespace | quote }}
  {{- end }}
  labels:
    {{- include "fieldwarden.label" . | nindent 4 }}
{{- end }}

{{/* The default security contexts again, because `helm upgrade --reuse-values` from a chart without them has none. */}}
{{- define "fieldwarden.restricted" -}}
pod: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
container: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{- define "fieldwarden.image" -}}
"{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
{{- end }}

{{- define "fieldwarden.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: fieldwarden
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "fieldwarden.webhookMetadata" -}}
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden") }}
  annotations:
    # Keeps AKS from rewriting the namespace selectors.
    admissions.enforcer/disabled: "true"
    {{- if eq .Values.certificate.source "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/fieldwarden
    {{- end }}
{{- end }}

{{/*
Takes the chart's root, then the entry's name, path, failure policy and timeout. The API server repeats admission if the
object changed meanwhile, so a long timeout that fails open would keep a busy object from ever being written.
*/}}
{{- define "fieldwarden.webhook" -}}
{{- $root := index . 0 -}}
- name: {{ index . 1 }}.fieldwarden.io
  clientConfig:
    service:
      name: fieldwarden
      namespace: {{ $root.Release.Namespace | quote }}
      path: {{ index . 2 }}
  failurePolicy: {{ index . 3 }}
  timeoutSeconds: {{ index . 4 }}
  sideEffects: NoneOnDryRun
  admissionReviewVersions: [v1]
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: {{ concat (list "kube-system" $root.Release.Namespace) $root.Values.excludedNamespaces | uniq | toJson }}
{{- end }}
