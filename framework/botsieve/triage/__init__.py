"""What an analyst does with incidents: list, explain, allow and label them."""
