#!/bin/sh
# Makes a Debian base image with the given name in buildah's store, without an image registry.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Like python:slim, it has no compiler's files, manuals or translations. Without the hook, Perl
# would be installed to merge /usr.
mmdebstrap --quiet --variant=apt --include=python3,python3-venv,ca-certificates \
    --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' --dpkgopt='path-exclude=/usr/share/info/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    bookworm "$scratch/root.tar"

container=$(buildah from scratch)
trap 'rm -rf "$scratch"; buildah rm "$container" >/dev/null' EXIT
buildah add --quiet "$container" "$scratch/root.tar" /
# pip must trust what this host trusts, which may include the authority of a proxy.
authorities=/etc/ssl/certs/ca-certificates.crt
buildah copy --quiet "$container" "${SSL_CERT_FILE:-$authorities}" "$authorities"
buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --env "PIP_CERT=$authorities" "$container"
buildah commit --quiet "$container" "$1"
