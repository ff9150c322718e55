# The object goes and its machine stays, for another to look at.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      set -eu
      kubectl -n "$NAMESPACE" patch xvm old --type=merge -p '{"spec": {"management": "Full"}}'
      kubectl -n "$NAMESPACE" wait xvm/old --for=delete --timeout=10m
      id=$(kubectl -n "$NAMESPACE" get configmap machine -o jsonpath='{.data.id}')
      kubectl -n "$NAMESPACE" create -f - <<END
      apiVersion: compute.example.com/v1
      kind: VirtualMachine
      metadata: {name: web}
      spec: {adopt: {id: $id}, management: Observe, cpu: 4, memory: 4Gi}
      END
