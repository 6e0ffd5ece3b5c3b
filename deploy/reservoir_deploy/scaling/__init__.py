"""How many workers each role should have."""
