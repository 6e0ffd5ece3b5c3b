"""The project's own small database, for facts that belong in neither Kafka nor the lake."""
