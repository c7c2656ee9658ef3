# The ClusterConfiguration that the mock kubectl finds in the ConfigMap kubeadm-config.
apiServer:
  certSANs:
  - localhost
  - 127.0.0.1
apiVersion: kubeadm.k8s.io/v1beta4
caCertificateValidityPeriod: 87600h0m0s
certificateValidityPeriod: 8760h0m0s
certificatesDir: /etc/kubernetes/pki
clusterName: evenkeel
controlPlaneEndpoint: evenkeel-control-plane:6443
controllerManager: {}
dns: {}
encryptionAlgorithm: RSA-2048
etcd:
  local:
    dataDir: /var/lib/etcd
imageRepository: stock
kind: ClusterConfiguration
kubernetesVersion: v1.37.3
networking:
  dnsDomain: cluster.local
  podSubnet: 10.244.0.0/16
  serviceSubnet: 10.96.0.0/16
proxy: {}
scheduler:
  extraArgs:
  - name: v
    value: "1"
