#!/usr/bin/env bash
# Builds the QEMU guest's disk from Debian's packages, with vmlinuz and initrd.img beside it. It needs root, mmdebstrap and mke2fs.
#   build.sh FILE
set -euo pipefail
# In namespaces of its own, no mount or process of the build can outlast it.
[ $$ = 1 ] || exec unshare --mount --pid --fork --kill-child --mount-proc "$0" "$@"
output=$1
mkdir -p "$(dirname "$output")"
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT

mmdebstrap --quiet --variant=essential \
	--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
	--include=linux-image-cloud-amd64,systemd-sysv,udev,dbus,openssh-server,iproute2,mount,kmod,procps \
	--include=containerd,runc,containernetworking-plugins,iptables \
	trixie "$root"
chmod 755 "$root"
cp -R "$(dirname "$0")/root/." "$root"
chroot "$root" systemctl enable systemd-networkd kubelet
for program in kubelet kubeadm kubectl; do ln -s "/opt/test/bin/$program" "$root/usr/bin/"; done
cp -L "$root/vmlinuz" "$root/initrd.img" "$(dirname "$output")"
mke2fs -q -F -t ext4 -d "$root" "$output" 16G
