"""Analytical sandboxes: requests, isolation, and what runs inside."""
