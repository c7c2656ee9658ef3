# A kubeadm patch that runs Evenkeel in the kube-scheduler static pod. kubeadm's own command line and
# probes stay: the image has Evenkeel under the name kube-scheduler too.
metadata:
  annotations:
    # hack/default-scheduler.sh changes this each time, so that the kubelet restarts the pod.
    evenkeel.dev/installed: "0"
spec:
  containers:
  - name: kube-scheduler
    image: evenkeel:dev
    args:
    - --config=/etc/kubernetes/evenkeel/scheduler.yaml
    securityContext:
      # The image's own user could not read scheduler.conf, which kubeadm keeps for root.
      runAsUser: 0
      runAsGroup: 0
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
    volumeMounts:
    - name: evenkeel-config
      mountPath: /etc/kubernetes/evenkeel
      readOnly: true
  volumes:
  - name: evenkeel-config
    hostPath:
      path: /etc/kubernetes/evenkeel
      type: Directory
