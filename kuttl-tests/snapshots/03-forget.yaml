# Like a restore from backup, this and the next step lose the status. While the machine is only
# observed nothing can roll it back, so a restore that succeeds has not run again.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
delete:
  - {apiVersion: compute.example.com/v1, kind: VirtualMachineRestore, name: undo}
---
apiVersion: compute.example.com/v1
kind: VirtualMachine
metadata:
  name: web
spec:
  management: Observe
