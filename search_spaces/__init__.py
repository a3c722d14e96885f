"""The shipped sweep files, installed as data."""
