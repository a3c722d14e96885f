"""Searches replayed on an exhaustive sweep."""
