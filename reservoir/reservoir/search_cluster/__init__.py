"""Talking to Elasticsearch or OpenSearch, for the connectors and the marketplace."""
