#!/bin/sh
# In a workflow: builds the image for two architectures, and pushes it with an SBOM and provenance.
# The step's output `image` names it by digest.
set -eu

tag=$GITHUB_REF_NAME
if [ "$GITHUB_REF_TYPE" = tag ]; then
    version=$(sed -n 's/^version = "\(.*\)"$/\1/p' pyproject.toml)
    if [ "$tag" != "v$version" ]; then
        echo "The tag is $tag, but pyproject.toml has the version $version. Tag v$version." >&2
        exit 1
    fi
    tag=$version
fi
# GitHub allows capitals in a repository's name. An image's name does not.
repository=$(printf %s "$IMAGE_REPOSITORY" | tr '[:upper:]' '[:lower:]')

printf %s "$REGISTRY_TOKEN" |
    docker login "${repository%%/*}" --username "$REGISTRY_USER" --password-stdin
docker buildx build --push --platform linux/amd64,linux/arm64 --sbom=true --provenance=mode=max \
    --tag "$repository:$tag" \
    --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
    --label "org.opencontainers.image.revision=$GITHUB_SHA" \
    --label "org.opencontainers.image.version=$tag" \
    --metadata-file "$RUNNER_TEMP/image.json" .

digest=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["containerimage.digest"])' \
    <"$RUNNER_TEMP/image.json")
echo "image=$repository:$tag@$digest" >>"$GITHUB_OUTPUT"
