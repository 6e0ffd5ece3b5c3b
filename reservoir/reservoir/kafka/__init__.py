"""Our use of the Kafka client: connections, topics and messages as Arrow."""
