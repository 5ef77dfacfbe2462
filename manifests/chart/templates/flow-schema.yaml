{{- if (.Values.flowSchema).enabled }}
# Without this, a lookup queues behind the very writes that are waiting for it. Lists and watches
# that nobody waits for keep their usual, lower priority.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden") }}
spec:
  priorityLevelConfiguration:
    name: {{ .Values.flowSchema.priorityLevel | quote }}
  # After Kubernetes' own controllers, and before the 9000 of all other ServiceAccounts.
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: fieldwarden
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - {verbs: [get], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
        - verbs: [list]
          apiGroups: [autoscaling, keda.sh]
          resources: [horizontalpodautoscalers, scaledobjects]
          namespaces: ["*"]
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: [/api/*, /apis/*]}
{{- end }}
