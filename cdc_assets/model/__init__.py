"""Events, offsets, schemas, errors, configuration, and the Source and Target protocols."""
