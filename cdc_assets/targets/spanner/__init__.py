"""Google Cloud Spanner as a target."""
