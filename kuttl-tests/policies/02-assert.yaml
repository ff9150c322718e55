# The deletion, which is the third generation, is held.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: old
status:
  phase: Running
  observedGeneration: 3
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: NotManaged}
