"""Shows what `evaluate` and `tune` found, as text or as a page."""
