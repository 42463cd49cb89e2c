"""The process and the operating system: resource limits, forks and signals."""
