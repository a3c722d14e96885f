"""One trial: fit, evaluate, and measure its blocks."""
