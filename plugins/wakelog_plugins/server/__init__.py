"""`wakelog serve`: the HTTP API, and the viewer behind it."""
