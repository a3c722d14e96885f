"""The recurrence on a GPU, in Triton."""
