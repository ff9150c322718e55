# Ready means that nothing is pending.
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
status:
  conditions:
    - {type: Ready, status: "True", reason: Stopped}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "False"}
