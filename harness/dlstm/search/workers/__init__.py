"""Ray's actors, and the trials that each holds."""
