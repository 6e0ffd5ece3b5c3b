"""SQL over lake tables, their Kafka tails and views."""
