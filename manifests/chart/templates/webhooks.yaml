# A shell: the server applies the CA, the rules and the conditions under its own field manager.
# It also adds four copies of the first entry, for handed-back counts and held fields; two of them fail closed.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "fieldwarden.webhookMetadata" . }}
webhooks:
  {{- include "fieldwarden.webhook" (list . "replicas" "/mutate/replicas" "Ignore" 1) | nindent 2 }}
  {{- include "fieldwarden.webhook" (list . "references" "/mutate/references" "Ignore" (.Values.referencesTimeoutSeconds | default 1)) | nindent 2 }}
  {{- include "fieldwarden.webhook" (list . "keys" "/mutate/keys" "Ignore" 1) | nindent 2 }}
---
# A shell too. The entry that fails closed is only called for writes that change an enforced key.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "fieldwarden.webhookMetadata" . }}
webhooks:
  {{- include "fieldwarden.webhook" (list . "enforced-keys" "/validate/keys" "Fail" 3) | nindent 2 }}
  {{- include "fieldwarden.webhook" (list . "fail-open-keys" "/validate/fail-open-keys" "Ignore" 1) | nindent 2 }}
