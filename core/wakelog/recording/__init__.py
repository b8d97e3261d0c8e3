"""The ways in: runs, decorated functions, details inside them, and imported traces."""
