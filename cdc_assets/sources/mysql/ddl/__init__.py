"""What the statements in the binlog do to tables."""
