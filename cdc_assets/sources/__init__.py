"""One package for each system that changes are read from."""
