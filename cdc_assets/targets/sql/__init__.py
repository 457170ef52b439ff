"""What the targets that speak SQL share. Each adds a `Dialect` and a `Session`."""
