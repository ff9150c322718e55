apiVersion: kuttl.dev/v1beta1
kind: TestStep
commands:
  - script: |
      sh ../provider.sh 'credentialsSecretRef: {name: creds}' 'images: {stable: debian-12}'
