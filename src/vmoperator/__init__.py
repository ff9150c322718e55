"""A Kubernetes operator for virtual machines outside the cluster."""
