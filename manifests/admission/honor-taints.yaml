# Rendered from manifests/chart by `make manifests`. Change the chart, not this file.
# Writes nodeTaintsPolicy: Honor into the spread constraints of Evenkeel's pods that leave it unset,
# so that the descheduler and autoscalers stop counting tainted nodes as empty domains.
# Needs Kubernetes 1.36 or later. See docs/descheduler.md.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: evenkeel-honor-taints
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  failurePolicy: Ignore
  # A later policy or webhook may set schedulerName, or add a constraint. Only a policy that matched
  # the first time runs again, so the tests below are variables and not matchConditions.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods]
      operations: [CREATE]
  variables:
  # The schedulerName of each profile that Evenkeel serves.
  - name: schedulerNames
    expression: "['evenkeel']"
  - name: annotation
    expression: "'evenkeel.dev/defaulted-taints-policy'"
  # The indexes of the constraints to write to.
  - name: unset
    expression: >-
      object.spec.?schedulerName.orValue('') in variables.schedulerNames && has(object.spec.topologySpreadConstraints)
      ? object.spec.topologySpreadConstraints.transformList(i, c, !has(c.nodeTaintsPolicy), string(i))
      : []
  # The annotation lists those, and the ones that an earlier pass wrote to.
  - name: earlier
    expression: object.metadata.?annotations[?variables.annotation].orValue('').split(',')
  - name: defaulted
    expression: >-
      object.spec.topologySpreadConstraints
      .transformList(i, c, string(i) in variables.unset || string(i) in variables.earlier, string(i))
      .join(',')
  # A pod's annotations may total 256 KiB, and ours must not be what takes them over.
  - name: hasRoom
    expression: >-
      !has(object.metadata.annotations) ||
      object.metadata.annotations.transformList(key, value, size(key) + size(bytes(value))).sum()
      + size(variables.annotation) + size(variables.defaulted) <= 262144
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        size(variables.unset) == 0 || !variables.hasRoom ? [] :
        variables.unset.map(i,
          JSONPatch{op: 'add', path: '/spec/topologySpreadConstraints/' + i + '/nodeTaintsPolicy', value: 'Honor'})
        + [has(object.metadata.annotations)
          ? JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(variables.annotation), value: variables.defaulted}
          : JSONPatch{op: 'add', path: '/metadata/annotations', value: {variables.annotation: variables.defaulted}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: evenkeel-honor-taints
  labels:
    app.kubernetes.io/name: evenkeel
    app.kubernetes.io/instance: "evenkeel"
spec:
  policyName: evenkeel-honor-taints
