{{- $name := include "evenkeel.name" . -}}
{{- $readers := .Values.metrics.readers | default list -}}
{{- $monitor := .Values.metrics.serviceMonitor -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evenkeel.selector" . | nindent 4 }}
spec:
  # Each replica has metrics of its own, so there is nothing to balance.
  clusterIP: None
  selector:
    {{- include "evenkeel.selector" . | nindent 4 }}
  ports:
  - {name: https, port: {{ .Values.metrics.port | int }}, targetPort: https}
---
# The scheduler asks the API server whether a scraper has this permission.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-metrics
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
{{- if $monitor.enabled }}
{{- $readers = append $readers (dict "kind" "ServiceAccount" "name" (printf "%s-metrics" $name) "namespace" .Release.Namespace) }}
---
# Prometheus scrapes as this account. Its own token, which is worth more, need not go to a server
# whose certificate it cannot verify.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "evenkeel.labels" . | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "evenkeel.selector" . | nindent 6 }}
  endpoints:
  - port: https
    scheme: https
    path: /metrics
    interval: {{ $monitor.interval }}
    authorization:
      credentials: {name: {{ $name }}-metrics, key: token}
    tlsConfig:
      {{- toYaml ($monitor.tlsConfig | default (dict "insecureSkipVerify" true)) | nindent 6 }}
{{- end }}
{{- with $readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-metrics
  labels:
    {{- include "evenkeel.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-metrics}
subjects:
{{ toYaml . }}
{{- end }}
