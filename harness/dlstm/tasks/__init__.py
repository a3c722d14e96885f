"""The data, encoder, loss and metric of each task."""
