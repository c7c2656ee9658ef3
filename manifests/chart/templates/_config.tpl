{{/* The scheduler's configuration file. */}}
{{- define "evenkeel.config" -}}
{{- $sections := dict "TaintAwareSpread" .Values.spread "PodDensity" .Values.density "LeastHarmPreemption" .Values.preemption -}}
{{- $given := .Values.profile | default dict -}}

{{- /* The scheduler lets our args win over what a profile says of a stock plugin, which mere defaults must not. */ -}}
{{- range $given.pluginConfig -}}
  {{- if and (eq .name "PodTopologySpread") (ne (toString $.Values.spread.defaultingType) "List") -}}
    {{- $_ := set $sections "TaintAwareSpread" (omit $.Values.spread "defaultingType" "defaultConstraints") -}}
  {{- end -}}
{{- end -}}
{{- $enabled := list -}}
{{- range $given.plugins }}{{ range (. | default dict).enabled }}{{ $enabled = append $enabled .name }}{{ end }}{{ end -}}
{{- range (($given.plugins).multiPoint).disabled -}}
  {{- $replacement := get (dict "PodTopologySpread" "TaintAwareSpread" "DefaultPreemption" "LeastHarmPreemption") (toString .name) -}}
  {{- if not (or (has .name $enabled) (has $replacement $enabled)) }}{{ $_ := unset $sections $replacement }}{{ end -}}
{{- end -}}

{{- $ours := list -}}
{{- range $plugin, $values := $sections -}}
  {{- $args := dict -}}
  {{- range $key, $value := $values -}}
    {{- if not (kindIs "invalid" $value) }}{{ $_ := set $args $key $value }}{{ end -}}
  {{- end -}}
  {{- $ours = append $ours (dict "name" $plugin "args" $args) -}}
{{- end -}}

{{- $profiles := list -}}
{{- range .Values.schedulerNames -}}
  {{- $profile := deepCopy $given -}}
  {{- $_ := set $profile "schedulerName" . -}}
  {{- $_ = set $profile "pluginConfig" (concat $ours ($profile.pluginConfig | default list)) -}}
  {{- $profiles = append $profiles $profile -}}
{{- end -}}

{{- $election := deepCopy .Values.leaderElection -}}
{{- $_ := set $election "leaderElect" true -}}
{{- $_ = set $election "resourceName" (include "evenkeel.lease" .) -}}

{{- $config := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "enableProfiling" false
  "clientConnection" .Values.clientConnection "leaderElection" $election "profiles" $profiles -}}
{{- range $key, $value := .Values.extraConfig }}{{ $_ = set $config $key $value }}{{ end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Stops an install that would leave pods Pending, or a scheduler that cannot start. */}}
{{- define "evenkeel.check" -}}
{{- $density := .Values.density -}}
{{- $karpenter := false -}}
{{- range .Capabilities.APIVersions }}{{ $karpenter = or $karpenter (hasPrefix "karpenter.sh/" .) }}{{ end -}}
{{- if and $karpenter (kindIs "invalid" $density.signalAutoscaler) (ne (toString $density.mode) "Warn") -}}
{{- fail `

This cluster has Karpenter, which cannot see Evenkeel's pod cap (by default 110 a node, or 250 above
30 CPUs). It adds no node for a pod that only the cap keeps out, and that pod stays Pending. Choose one:

  --set density.signalAutoscaler=true    taint full nodes, so that Karpenter adds one; Evenkeel may then patch nodes
  --set density.mode=Warn                report pods that pass the cap, and refuse none
  --set density.signalAutoscaler=false   a plain cap; right if the kubelets' maxPods is no higher

See "Autoscalers" in docs/density.md.` -}}
{{- end -}}

{{- $listed := eq (toString .Values.spread.defaultingType) "List" -}}
{{- if and .Values.spread.defaultConstraints (not $listed) -}}
{{- fail "spread.defaultConstraints needs spread.defaultingType=List" -}}
{{- end -}}
{{- end -}}
