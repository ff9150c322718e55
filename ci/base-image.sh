#!/bin/sh
# Makes a Debian base image with the given name in buildah's store, without an image registry.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mmdebstrap --quiet --variant=apt --include=python3,python3-dev,python3-venv,ca-certificates \
    bookworm "$scratch/root.tar"

container=$(buildah from scratch)
trap 'rm -rf "$scratch"; buildah rm "$container" >/dev/null' EXIT
buildah add --quiet "$container" "$scratch/root.tar" /
# pip must trust what this host trusts, which may include the authority of a proxy.
authorities=/etc/ssl/certs/ca-certificates.crt
buildah copy --quiet "$container" "${SSL_CERT_FILE:-$authorities}" "$authorities"
buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --env "PIP_CERT=$authorities" "$container"
buildah commit --quiet "$container" "$1"
