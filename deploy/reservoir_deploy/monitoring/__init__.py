"""Metrics, and the alerts that are judged from them."""
