"""What /metrics shows. No label names an object or a namespace, and nothing here is read back."""
