"""From paths to flow batches."""
