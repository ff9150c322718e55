# The Secret and the EndpointSlice say what status says.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eux
      get() { kubectl -n "$NAMESPACE" get "$1" -o "$2"; }
      address=$(get xvm/web 'jsonpath={.status.addresses[0].address}')
      test -n "$address"
      test "$address" = "$(get secret/web-connection 'go-template={{base64decode .data.host}}')"
      test "$address" = "$(get endpointslice/web-vm-ipv4 'jsonpath={.endpoints[0].addresses[0]}')"
