"""Turns files into text, with their title, authors and date."""
