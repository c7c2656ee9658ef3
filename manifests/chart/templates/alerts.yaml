{{- $values := .Values.metrics.prometheusRule -}}
{{- if $values.enabled -}}
{{- $name := include "evenkeel.name" . -}}
{{- /* The operator labels a target with its Service's name and namespace. */ -}}
{{- $target := printf `job="%s",namespace="%s"` $name .Release.Namespace -}}
{{- $group := (.Files.Get "files/alerts.yaml" | replace `job="evenkeel"` $target | fromYaml).groups | first -}}
{{- $disabled := $values.disabled | default list -}}
{{- if lt (int .Values.replicas) 2 }}{{ $disabled = append $disabled "EvenkeelNoStandby" }}{{ end -}}
{{- $rules := list -}}
{{- $known := list -}}
{{- range $group.rules -}}
  {{- $known = append $known .alert -}}
  {{- /* Alertmanager routes by namespace, which the expressions sum away. */ -}}
  {{- $_ := set .labels "namespace" $.Release.Namespace -}}
  {{- if not (has .alert $disabled) }}{{ $rules = append $rules . }}{{ end -}}
{{- end -}}
{{- range $disabled -}}
  {{- if not (has . $known) }}{{ fail (printf "metrics.prometheusRule.disabled: %q is none of %s" . (join ", " $known)) }}{{ end -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "evenkeel.labels" . | fromYaml) ($values.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
  - name: {{ $group.name }}
    rules:
    {{- toYaml $rules | nindent 4 }}
{{- end }}
