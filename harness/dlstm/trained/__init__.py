"""A trained model on new data, and out of the harness."""
