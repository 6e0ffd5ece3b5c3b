"""JSON Schema: what a schema says of types, and messages as Arrow rows of those types."""
