# `kubectl kuttl test` runs these against the current cluster, where the operator must be running.
# PROVIDER_ENDPOINT is the mock provider's URL as the operator sees it: see kuttl-tests/provider.sh.
apiVersion: kuttl.dev/v1beta1
kind: TestSuite
testDirs:
  - kuttl-tests
timeout: 60
