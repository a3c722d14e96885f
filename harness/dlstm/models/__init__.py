"""The networks: their reference equations, their modules, and flattening."""
