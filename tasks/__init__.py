"""The shipped task cards, installed as data."""
