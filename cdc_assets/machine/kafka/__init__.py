"""The way to Kafka's brokers and to a schema registry, for the source and the target."""
