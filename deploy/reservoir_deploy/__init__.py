"""The local stack: its services and their supervisor."""
