apiVersion: compute.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  type: ec2
  credentialsSecretRef:
    name: aws
  ec2:
    region: eu-west-1
  images:
    debian-12: ami-0123456789abcdef0
  networks:
    backend: subnet-0123456789abcdef0
  profiles:
    spot:
      spot: true
      families:
      - c6i
      - m6i
