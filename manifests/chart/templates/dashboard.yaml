{{- $values := .Values.metrics.dashboard -}}
{{- if $values.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evenkeel.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "evenkeel.labels" . | fromYaml) ($values.labels | default dict) | toYaml | nindent 4 }}
  {{- with $values.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  evenkeel.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
