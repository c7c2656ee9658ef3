# Evenkeel's config in the stock scheduler's place. On a control-plane node it is
# /etc/kubernetes/evenkeel/scheduler.yaml.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  # Beside --config, kubeadm's --kubeconfig flag has no effect.
  kubeconfig: /etc/kubernetes/scheduler.conf
leaderElection:
  # The stock scheduler's lease, so that the two never bind pods at the same time.
  resourceName: kube-scheduler
# Each profile has its own pluginConfig. To limit nodes, give both the same PodDensity args.
profiles:
- schedulerName: default-scheduler
- schedulerName: evenkeel
