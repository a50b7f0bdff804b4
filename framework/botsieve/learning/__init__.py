"""From labelled logs to a fitted model."""
