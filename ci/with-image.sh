#!/bin/sh
# with-image.sh COMMAND...: builds the image with buildah, runs the command with its name in
# IMAGE_UNDER_TEST, and removes it.
set -eu

fail() {
    echo "$1" >&2
    exit 1
}
[ "$(id -u)" = 0 ] || fail "This needs root, to build the image and run it as another user."
command -v buildah >/dev/null || fail "This needs buildah. Install it."

# It needs no container runtime, and so works inside a container too.
export BUILDAH_ISOLATION=chroot
export ENGINE=buildah IMAGE=localhost/vmoperator-under-test-$$
made=$IMAGE
trap 'buildah rmi $made >/dev/null 2>&1 || true' EXIT

if [ -z "${BASE_IMAGE:-}" ]; then
    command -v mmdebstrap >/dev/null || fail "Install mmdebstrap, or give BASE_IMAGE."
    export BASE_IMAGE=localhost/vmoperator-test-base-$$
    made="$made $BASE_IMAGE"
    ci/base-image.sh "$BASE_IMAGE"
fi
ci/image.sh
IMAGE_UNDER_TEST=$IMAGE "$@"
