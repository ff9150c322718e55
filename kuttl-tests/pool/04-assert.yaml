apiVersion: compute.example.com/v1
kind: VirtualMachinePool
metadata:
  name: web
status:
  outOfDate:
    - {name: web-0, fields: [image]}
    - {name: web-1, fields: [image]}
  conditions:
    - {type: Ready, status: "False"}
    - {type: Reconciling, status: "False"}
    - {type: Stalled, status: "True", reason: ReplacementNeeded}
