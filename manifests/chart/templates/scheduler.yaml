{{- include "evenkeel.check" . -}}
{{- $name := include "evenkeel.name" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "evenkeel.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evenkeel.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas | int }}
  selector:
    matchLabels:
      {{- include "evenkeel.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    {{- /* With a standby, one replica may go first: a required anti-affinity leaves no node for a surge. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ gt (int .Values.replicas) 1 | ternary 1 0 }}}
  template:
    metadata:
      labels:
        {{- merge (include "evenkeel.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "evenkeel.config" . | sha256sum)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- include "evenkeel.podSpec" . | nindent 6 }}
      {{- $affinity := .Values.affinity | default dict }}
      affinity:
        {{- with $affinity }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if not (hasKey $affinity "podAntiAffinity") }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
          - weight: {{ $weight }}
            podAffinityTerm:
              topologyKey: {{ $key }}
              matchLabelKeys: [pod-template-hash]
              labelSelector:
                matchLabels:
                  {{- include "evenkeel.selector" $ | nindent 18 }}
          {{- end }}
        {{- end }}
      containers:
      - name: scheduler
        {{- include "evenkeel.container" . | nindent 8 }}
        args:
        - --config=/etc/evenkeel/config.yaml
        - --secure-port={{ .Values.metrics.port | int }}
        - --v={{ .Values.logLevel | int }}
        {{- range .Values.extraArgs }}
        - {{ . | quote }}
        {{- end }}
        ports:
        - {name: https, containerPort: {{ .Values.metrics.port | int }}}
        startupProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 5
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          {{- toYaml (.Values.resources | default dict) | nindent 10 }}
        volumeMounts:
        - {name: config, mountPath: /etc/evenkeel, readOnly: true}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
      - name: config
        configMap: {name: {{ $name }}}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "evenkeel.selector" . | nindent 6 }}
{{- end }}
