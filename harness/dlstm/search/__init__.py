"""The search: samplers, pruners, the forecast, and replays. It starts no processes."""
