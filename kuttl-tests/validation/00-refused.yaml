# Each refusal names the field and, for a wrong value of the right type, a right example.
apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      sh refused.sh VirtualMachine '{cpu: 2, memory: 4Gi}' \
        'spec.image' 'Required'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: 0, memory: 4Gi}' \
        'spec.cpu' 'for example 2'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: two, memory: 4Gi}' \
        'spec.cpu' 'integer'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: 2, memory: 4GB}' \
        'spec.memory' 'for example 4Gi'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: 2, memory: 4Gi, powerState: Paused}' \
        'spec.powerState' '"Stopped"'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: 2, memory: 4Gi, ports: [{name: ssh, port: 0}]}' \
        'spec.ports[0].port' 'for example 22'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: 2, memory: 4Gi, tags: {vmoperator-name: x}}' \
        'spec.tags' 'reserved'
  - script: |
      sh refused.sh VirtualMachine '{image: debian-12, cpu: 2, memory: 4Gi, cpus: 2}' \
        'spec.cpus' 'unknown field'
  - script: |
      sh refused.sh ProviderConfig '{endpoint: vms.example.com}' \
        'spec.endpoint' 'for example https://'
