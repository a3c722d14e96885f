"""The fast recurrences."""
