"""Conclusions from results."""
