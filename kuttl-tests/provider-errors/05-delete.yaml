# No create was ever sent, so the deletion needs no provider.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
delete:
  - {apiVersion: compute.example.com/v1, kind: VirtualMachine, name: db}
