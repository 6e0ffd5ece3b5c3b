"""The command line and the HTTP app."""
