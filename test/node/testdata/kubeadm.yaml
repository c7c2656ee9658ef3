# A cluster of one node, with Evenkeel's patch. The test fills in the words in capitals.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
patches: {directory: /etc/kubernetes/patches}
localAPIEndpoint: {advertiseAddress: API_ADDRESS}
nodeRegistration:
  name: NODE_NAME
  taints: []
  imagePullPolicy: Never
  # kubeadm tries etcd's ports on the advertised address, which is not the guest's.
  ignorePreflightErrors: [NumCPU, Port-2379, Port-2380]
# The scheduler is the only static pod: the host runs the other three.
skipPhases: [etcd, control-plane/apiserver, control-plane/controller-manager, wait-control-plane, addon]
timeouts: {kubernetesAPICall: 5m}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: KUBERNETES_VERSION
imageRepository: node.test
encryptionAlgorithm: ECDSA-P256
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
port: KUBELET_PORT
