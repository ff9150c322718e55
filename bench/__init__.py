"""The benchmark: VMOperator beside a kopf operator, a Go operator and the API server's floor.

Everything is measured from outside the process: times by a watch, CPU and memory by the kernel,
writes by the audit log, and calls by the provider. docs/performance.md gives the method.
"""
