#!/usr/bin/env bash
# Makes Evenkeel the default scheduler of a kind or kubeadm cluster. See docs/default-scheduler.md.
set -euo pipefail

usage() {
	cat <<'END'
Usage:
  default-scheduler.sh kind [--name NAME] [--kind-config FILE] [--image IMAGE] [--config FILE] [--revert]
      Creates the kind cluster unless it exists, loads the image, and runs the command below on each
      control-plane node. Without --image it builds evenkeel:dev from this checkout.

  default-scheduler.sh kubeadm --image IMAGE [--config FILE] [--node NAME] [--patches DIR]
  default-scheduler.sh kubeadm --revert [--node NAME] [--patches DIR]
      Swaps the scheduler of the control-plane node on which it runs, as root.

Options:
  --name NAME          The kind cluster (default: evenkeel)
  --kind-config FILE   Its nodes, if it is created (default: manifests/kind/cluster.yaml)
  --image IMAGE        Evenkeel's image
  --config FILE        The scheduler's config (default: the one installed, or manifests/kind/scheduler.yaml)
  --node NAME          This node's name (default: its host name)
  --patches DIR        This node's kubeadm patches (default: /etc/kubernetes/patches)
  --timeout SECONDS    If the scheduler is not ready by then, the earlier one is put back (default: 300)
  --revert             Go back to the stock scheduler
END
}

die() {
	echo "default-scheduler.sh: $*" >&2
	exit 2
}

need() {
	for program in "$@"; do
		command -v "$program" >/dev/null || die "$program is not on PATH"
	done
}

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
manifests=$root/manifests/kind
# NODE_ROOT is a prefix for the node's files, as DESTDIR is for make.
kubernetes=${NODE_ROOT:-}/etc/kubernetes
static_pod=$kubernetes/manifests/kube-scheduler.yaml
installed_config=$kubernetes/evenkeel/scheduler.yaml
# kubeadm takes any suffix after the target's name, so this leaves a node's own patches alone.
patch_name=kube-scheduler-evenkeel+strategic.yaml

mode='' name=evenkeel kind_config=$manifests/cluster.yaml image='' config='' node='' timeout=300 revert=''
patches=$kubernetes/patches

parse() {
	while [ $# -gt 0 ]; do
		case $mode:$1 in
		*:-h | *:--help) usage && exit ;;
		:kind | :kubeadm) mode=$1 && shift ;;
		:*) die "the first argument must be kind or kubeadm, not $1" ;;
		*:--revert) revert=true && shift ;;
		*:--*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
		*:--image | *:--config | *:--timeout | kind:--name | kind:--kind-config | kubeadm:--node | kubeadm:--patches)
			[ -n "${2:-}" ] || die "$1 needs a value"
			local option=${1#--}
			printf -v "${option//-/_}" %s "$2"
			shift 2
			;;
		*) die "$mode does not take $1; see --help" ;;
		esac
	done
	[ -n "$mode" ] || { usage >&2 && exit 2; }
	[[ $timeout =~ ^[1-9][0-9]*$ ]] || die "--timeout must be a number of seconds, not $timeout"
	[[ $image =~ ^[A-Za-z0-9._/:@-]*$ ]] || die "--image is not an image name: $image"
	[ -z "$revert" ] || [ -z "$image$config" ] || die "--revert takes no --image or --config"
	if [ -n "$config" ]; then
		[ -f "$config" ] || die "--config: there is no file $config"
		grep -q '^[^#]*/etc/kubernetes/scheduler\.conf' "$config" ||
			die "$config must set clientConnection.kubeconfig to /etc/kubernetes/scheduler.conf"
		# Such a scheduler would be ready, and yet leave most pods pending.
		if grep -q '^[^#]*schedulerName' "$config" && ! grep -q '^[^#]*default-scheduler' "$config"; then
			die "$config has no profile for default-scheduler"
		fi
	fi
}

swap_kind() {
	need docker kind
	local exists=''
	if grep -qxF -- "$name" <<<"$(kind get clusters)"; then exists=true; fi
	if [ -n "$revert" ]; then
		[ -n "$exists" ] || die "there is no kind cluster $name"
	else
		find_image
		[ -n "$exists" ] || kind create cluster --name "$name" --config "$kind_config"
		kind load docker-image "$image" --name "$name"
	fi

	local nodes container there=/opt/evenkeel
	nodes=$(kind get nodes --name "$name" | sort | grep -E -- '-control-plane[0-9]*$') ||
		die "the kind cluster $name has no control-plane node"
	for container in $nodes; do
		local args=(kubeadm --node "$container" --timeout "$timeout")
		if [ -n "$revert" ]; then args+=(--revert); else args+=(--image "$image"); fi
		docker exec "$container" mkdir -p "$there/hack" "$there/manifests/kind"
		docker cp "$root/hack/default-scheduler.sh" "$container:$there/hack/"
		docker cp "$manifests/." "$container:$there/manifests/kind"
		if [ -n "$config" ]; then
			docker cp -L "$config" "$container:$there/scheduler.yaml"
			args+=(--config "$there/scheduler.yaml")
		fi
		docker exec "$container" bash "$there/hack/default-scheduler.sh" "${args[@]}"
	done
	echo "Use the cluster with: kubectl --context kind-$name"
}

find_image() {
	if [ -n "$image" ]; then
		docker image inspect "$image" >/dev/null 2>&1 || docker pull "$image"
		return
	fi
	[ -f "$root/Dockerfile" ] || die "give --image, as there is no checkout here to build one from"
	image=evenkeel:dev
	docker build --tag "$image" "$root"
}

admin() { kubectl --kubeconfig "$kubernetes/admin.conf" --request-timeout 10s "$@"; }

swap_kubeadm() {
	[ -n "$image$revert" ] || die "kubeadm needs --image or --revert"
	need kubeadm kubectl
	[ -w "$static_pod" ] || die "cannot write $static_pod; run this as root on a control-plane node"
	[ -n "$node" ] || node=$(uname -n | tr '[:upper:]' '[:lower:]')
	admin get node "$node" --output name >/dev/null || die "cannot find the node $node; give its name with --node"

	patch=$patches/$patch_name
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	mkdir "$work/patches" "$work/before"
	[ ! -d "$patches" ] || cp -R "$patches/." "$work/patches"
	rm -f "$work/patches/$patch_name"

	if [ -n "$revert" ]; then
		grep -q 'evenkeel\.dev/installed' "$static_pod" || [ -e "$patch" ] || die "Evenkeel is not installed on $node"
		render
		rm -f "$patch"
		place "$work/kube-scheduler.yaml" "$static_pod"
		await '' || die "the stock scheduler on $node is not ready after $timeout seconds"
		echo "The stock scheduler runs on $node."
	else
		install_evenkeel
		echo "Evenkeel runs on $node. From now on, give kubeadm upgrade the option --patches $patches"
	fi
}

install_evenkeel() {
	if [ -z "$config" ]; then
		if grep -q -- '- --config=' "$static_pod" && ! grep -q 'evenkeel\.dev/installed' "$static_pod"; then
			die "the scheduler on $node has a config of its own; give it, or the one to use instead, with --config"
		fi
		config=$installed_config
		[ -f "$config" ] || config=$manifests/scheduler.yaml
	fi
	local stamp file
	stamp=$(date -u +%Y%m%dT%H%M%SZ)-$$
	sed -e "s|image: .*|image: \"$image\"|" -e "s|\(evenkeel\.dev/installed:\) .*|\1 \"$stamp\"|" \
		"$manifests/patches/$patch_name" >"$work/patches/$patch_name"
	render

	# The permissions come first, so that the new scheduler never runs without them.
	admin apply --filename "$manifests/rbac.yaml"
	if grep -Eq '^[^#]*signalAutoscaler"?: *true' "$config"; then
		admin apply --filename "$manifests/rbac-signal.yaml"
	fi

	changed=("$installed_config" "$patch" "$static_pod")
	for file in "${changed[@]}"; do
		[ ! -e "$file" ] || cp -p "$file" "$work/before/"
	done
	# The node must not be left without a scheduler, whether by a failure or by an interrupt.
	trap 'restore "${changed[@]}"; rm -rf "$work"' EXIT
	trap 'exit 2' HUP INT TERM
	place "$config" "$installed_config"
	place "$work/patches/$patch_name" "$patch"
	place "$work/kube-scheduler.yaml" "$static_pod"
	if ! await "$stamp"; then
		admin --namespace kube-system describe pod "kube-scheduler-$node" >&2 || true
		admin --namespace kube-system logs --tail 20 "kube-scheduler-$node" >&2 || true
		die "Evenkeel on $node is not ready after $timeout seconds"
	fi
	trap 'rm -rf "$work"' EXIT

	if [ -n "$(admin get deployments --all-namespaces --selector app.kubernetes.io/name=evenkeel --output name)" ]; then
		echo "Warning: Evenkeel also runs as a second scheduler. Uninstall that, or both will bind the pods that name it." >&2
	fi
}

# render has kubeadm write the static pod to $work, from the cluster's own configuration.
render() {
	admin --namespace kube-system get configmap kubeadm-config --output 'jsonpath={.data.ClusterConfiguration}' >"$work/cluster.yaml"
	# Only the patches bear on this pod. The rest keeps kubeadm from examining the host and its keys.
	cat >"$work/kubeadm.yaml" <<END
$(grep -v '^certificatesDir:' "$work/cluster.yaml")
certificatesDir: "$work/pki"
---
$(grep '^apiVersion:' "$work/cluster.yaml")
kind: InitConfiguration
patches: {directory: "$work/patches"}
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {name: "$node", criSocket: "unix:///unused.sock"}
END
	KUBEADM_INIT_DRYRUN_DIR=$work kubeadm init phase control-plane scheduler --config "$work/kubeadm.yaml" --dry-run >/dev/null
	[ -s "$work/kube-scheduler.yaml" ] || die "kubeadm wrote no manifest"
}

# place replaces a file in one step. The kubelet passes over names that start with a dot.
place() {
	local next=${2%/*}/.${2##*/}.next
	mkdir -p "${2%/*}"
	install -m 600 "$1" "$next"
	mv -f "$next" "$2"
}

restore() {
	local file
	for file in "$@"; do
		if [ -e "$work/before/${file##*/}" ]; then place "$work/before/${file##*/}" "$file"; else rm -f "$file"; fi
	done
	echo "The earlier scheduler has been put back." >&2
}

# await waits for the scheduler's pod with that stamp to be ready, which needs its caches filled.
await() {
	local deadline=$((SECONDS + timeout))
	local state='jsonpath={.metadata.annotations.evenkeel\.dev/installed}/{.status.conditions[?(@.type=="Ready")].status}'
	echo "Waiting for the scheduler on $node"
	until [ "$(admin --namespace kube-system get pod "kube-scheduler-$node" --output "$state" 2>/dev/null)" = "$1/True" ]; do
		[ "$SECONDS" -lt "$deadline" ] || return 1
		sleep 1
	done
}

parse "$@"
"swap_$mode"
