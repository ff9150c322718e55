#!/bin/sh
# Installs, on Debian or Ubuntu and as root, what `make test-node` needs. None of it is a service.
set -eu

packages="buildah debian-archive-keyring e2fsprogs mmdebstrap qemu-system-x86 socat"

if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. The test needs the equivalents of: $packages" >&2
    exit 0
fi
set --
for package in $packages; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [ "$status" = installed ] || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

apt-get update --quiet
DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "$@"
