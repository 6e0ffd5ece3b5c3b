"""From files in watched folders to entries in the index."""
