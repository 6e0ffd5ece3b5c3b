"""The schema registry: our server, and the client for any Confluent-compatible one."""
