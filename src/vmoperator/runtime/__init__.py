"""The process: kopf wiring, work queue, probes and settings."""
