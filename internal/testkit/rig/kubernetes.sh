# kubernetes.sh CNI-PLUGINS PAUSE-IMAGE: starts a cluster of one node, and returns when it can run pods.
dir=$PADDOCK_RIG/kubernetes
mkdir -p "$dir"/{cni,sysctl}
cd "$dir"

# The kubelet insists on these settings of the whole machine, so it is shown plain files.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  name=${setting%=*}
  echo "${setting#*=}" >"sysctl/${name##*/}"
  mount --bind "sysctl/${name##*/}" "/proc/sys/$name"
done
# There is no kube-proxy: the node itself has the address of the API's service.
ip address add 198.18.1.1/32 dev lo

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout key.pem -out cert.pem \
  -subj /O=system:masters/CN=admin -addext subjectAltName=IP:127.0.0.1,IP:198.18.0.1,IP:198.18.1.1,DNS:rig 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >tokens.csv
install -m 600 /dev/stdin "$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: admin}}]
clusters: [{name: rig, cluster: {server: "https://127.0.0.1:443", certificate-authority: $dir/cert.pem}}]
users: [{name: admin, user: {token: "$token"}}]
END
cat >cni/10-rig.conflist <<END
{"cniVersion": "1.0.0", "name": "rig", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "198.18.0.0/24"}], [{"subnet": "2001:db8::/64"}]],
    "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
root = "$dir/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$2"
  restrict_oom_score_adj = true # root may lack CAP_SYS_RESOURCE
  disable_apparmor = true
  stream_server_address = "127.0.0.1"
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$1"
  conf_dir = "$dir/cni"
END
if command -v containerd-shim-runsc-v1 >/dev/null; then
  printf '[runsc_config]\nnet-raw = "true"\n' >runsc.toml
  cat >>containerd.toml <<END
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
  runc.runtime_type = "io.containerd.runc.v2"
  runsc.runtime_type = "io.containerd.runsc.v1"
  runsc.options = {TypeUrl = "io.containerd.runsc.v1.options", ConfigPath = "$dir/runsc.toml"}
  runsc-default.runtime_type = "io.containerd.runsc.v1"
END
fi
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
healthzPort: 0
authentication: {x509: {clientCAFile: $dir/cert.pem}}
tlsCertFile: $dir/cert.pem
tlsPrivateKeyFile: $dir/key.pem
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
failSwapOn: false
makeIPTablesUtilChains: false
volumePluginDir: $dir/plugins
volumeStatsAggPeriod: 1s
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END

start etcd etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
  --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
start kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address 198.18.0.1 \
  --endpoint-reconciler-type none --service-cluster-ip-range 198.18.1.0/24 --allow-privileged \
  --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
  --service-account-key-file cert.pem --service-account-signing-key-file key.pem --service-account-issuer https://127.0.0.1 \
  --kubelet-client-certificate cert.pem --kubelet-client-key key.pem --kubelet-preferred-address-types Hostname
start containerd containerd --config containerd.toml
await sh -c 'openssl s_client -connect 127.0.0.1:443 </dev/null'
await kubectl get --raw /readyz
start kube-controller-manager kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
  --service-account-private-key-file key.pem --root-ca-file cert.pem --flex-volume-plugin-dir "$dir/plugins"
start kube-scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false
await ctr version
start kubelet kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --root-dir "$dir/kubelet" --node-ip 198.18.0.1
await kubectl wait --for condition=Ready node/rig
await kubectl get serviceaccount/default configmap/kube-root-ca.crt
await sh -c 'taints=$(kubectl get node/rig -o "jsonpath={.spec.taints}") && [ -z "$taints" ]'
