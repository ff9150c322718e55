#!/bin/sh
# `make image`: builds IMAGE with ENGINE, or else with the first engine that works.
set -eu

engines=${ENGINE:-docker podman buildah}
for engine in $engines; do
    # A client is often installed with nothing behind it.
    if "$engine" info >/dev/null 2>&1; then
        set -- --tag "$IMAGE"
        [ -z "${BASE_IMAGE:-}" ] || set -- "$@" --build-arg "BASE_IMAGE=$BASE_IMAGE"
        echo "Building $IMAGE with $engine"
        exec "$engine" build "$@" .
    fi
done
echo "No container engine works (tried: $engines). Start Docker, or install podman or buildah." >&2
exit 1
