"""One self-contained HTML page about a results folder. `page` writes it, from what `sections` gathers."""
