#!/bin/sh
# `make test-image`: builds the image with buildah, and runs the operator in it on the sandbox.
set -eu

fail() {
    echo "$1" >&2
    exit 1
}
[ "$(id -u)" = 0 ] || fail "make test-image needs root, to run a container as another user."
command -v buildah >/dev/null || fail "make test-image needs buildah. Install it."

# It needs no container runtime, and so works inside a container too.
export BUILDAH_ISOLATION=chroot
export ENGINE=buildah IMAGE=localhost/vmoperator-under-test
made=$IMAGE
trap 'buildah rmi $made >/dev/null 2>&1 || true' EXIT

if [ -z "${BASE_IMAGE:-}" ]; then
    command -v mmdebstrap >/dev/null || fail "Install mmdebstrap, or give BASE_IMAGE."
    export BASE_IMAGE=localhost/vmoperator-test-base
    made="$made $BASE_IMAGE"
    ci/base-image.sh "$BASE_IMAGE"
fi
ci/image.sh
.venv/bin/python -m ci.check_image "$IMAGE"
