{{- $scheduler := include "evenkeel.schedulerName" . -}}
{{- if and $scheduler (include "evenkeel.admits" (dict "root" . "policy" "routeNamespaces")) -}}
{{- $name := printf "%s-route-namespaces" (include "evenkeel.name" .) -}}
# Sends the pods of namespaces labelled evenkeel.dev/schedule=true to Evenkeel.
# Needs Kubernetes 1.36 or later. See docs/install.md.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {evenkeel.dev/schedule: "true"}
      matchExpressions:
      # What Evenkeel needs in order to start must not wait for Evenkeel.
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}
    objectSelector:
      matchExpressions:
      - {key: evenkeel.dev/schedule, operator: NotIn, values: ["false"]}
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods]
      operations: [CREATE]
  matchConditions:
  # By now an unset name reads default-scheduler.
  - name: names-no-other-scheduler
    expression: object.spec.?schedulerName.orValue('') in ['', 'default-scheduler']
  - name: is-no-daemonset-pod
    expression: "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')"
  - name: is-no-static-pod
    expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'add', path: '/spec/schedulerName', value: '{{ $scheduler }}'}]"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "evenkeel.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
