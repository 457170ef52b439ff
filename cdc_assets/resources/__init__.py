"""What ops and sensors work with: a replicator, and Spark."""
