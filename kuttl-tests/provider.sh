#!/bin/sh
# Applies the ProviderConfig "default" for the mock provider, whose URL a manifest cannot know.
# Each argument is one more line of its spec.
set -eu
kubectl apply --namespace "$NAMESPACE" --filename - <<END
apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  endpoint: "${PROVIDER_ENDPOINT:-http://vmoperator-mockprovider.vmoperator-system.svc:8080}"
$(printf '  %s\n' "$@")
END
