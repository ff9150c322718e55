# With no selector, it serves no namespace.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      kubectl apply --filename - <<END
      apiVersion: compute.example.com/v1
      kind: ClusterProviderConfig
      metadata:
        name: kuttl
      spec:
        endpoint: "${PROVIDER_ENDPOINT:-http://vmoperator-mockprovider.vmoperator-system.svc:8080}"
        images: {debian-12: debian-12}
        quota: {machines: 1}
      END
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  providerKind: ClusterProviderConfig
  providerRef: kuttl
  image: debian-12
  cpu: 2
  memory: 4Gi
