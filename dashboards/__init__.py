"""The report's template, and the named queries."""
