{{- $host := .Values.hostNetwork }}
{{- $port := ternary $host.port 10250 $host.enabled }}
{{- $adminPort := ternary $host.adminPort 8080 $host.enabled }}
{{- $certificate := .Values.certificate }}
{{- $restricted := include "fieldwarden.restricted" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden" "release" .Release) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- if $host.enabled }}
      # A node's ports fit one pod, so there may be no room for a spare.
      {maxSurge: 0, maxUnavailable: 1}
      {{- else }}
      {maxSurge: 1, maxUnavailable: 0}
      {{- end }}
  selector:
    matchLabels:
      {{- include "fieldwarden.label" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fieldwarden.label" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fieldwarden
      # The Service's own variables would start with FIELDWARDEN_ too.
      enableServiceLinks: false
      {{- if $host.enabled }}
      hostNetwork: true
      {{- end }}
      securityContext:
        {{- toYaml (.Values.podSecurityContext | default $restricted.pod) | nindent 8 }}
      containers:
        - name: fieldwarden
          image: {{ include "fieldwarden.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --listen=[::]:{{ $port }}
            - --admin-listen=[::]:{{ $adminPort }}
            {{- if ne $certificate.source "self" }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if and (eq $certificate.source "secret") $certificate.publishCA }}
            - --tls-ca=/tls/ca.crt
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $port }}}
            - {name: admin, containerPort: {{ $adminPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml (.Values.securityContext | default $restricted.container) | nindent 12 }}
          {{- if ne $certificate.source "self" }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ $certificate.secretName | quote }}
          {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "fieldwarden.label" . | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- $optional := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- range $field, $value := set $optional "imagePullSecrets" .Values.image.pullSecrets }}
      {{- if $value }}
      {{- toYaml (dict $field $value) | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "fieldwarden.metadata" (dict "name" "fieldwarden" "release" .Release) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fieldwarden.label" . | nindent 6 }}
