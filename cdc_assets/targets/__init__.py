"""One package for each system that replicas are written to."""
