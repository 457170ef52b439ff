"""The state store: offsets, staged files, steps, copies, cuts and the lease."""
