"""One thin adapter for each agent framework."""
