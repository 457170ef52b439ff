"""The Spark session, and a pool of sessions for writers."""
