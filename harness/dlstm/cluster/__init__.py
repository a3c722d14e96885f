"""Ray, and only here: starting it, the pool of workers, and jobs."""
