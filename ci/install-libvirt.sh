#!/bin/sh
# Installs, on Debian or Ubuntu, what the libvirt driver and its tests need. None of these packages
# starts a service: the tests run a libvirtd and an SSH server of their own.
set -eu

driver="gcc libc6-dev libvirt-dev pkg-config"
hypervisor="dnsmasq-base iproute2 iptables libvirt-clients libvirt-daemon
    libvirt-daemon-driver-qemu ovmf qemu-system-x86 qemu-utils uidmap"
guests="debian-archive-keyring e2fsprogs fdisk mmdebstrap mtools syslinux syslinux-common"
ssh="dropbear-bin netcat-openbsd openssh-client"

if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Install the equivalents of: $driver $hypervisor $guests $ssh" >&2
    exit 1
fi

set --
for package in $driver $hypervisor $guests $ssh; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [ "$status" = installed ] || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

as_root apt-get update --quiet
as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install --quiet --yes --no-install-recommends "$@"
