"""The viewer: static files, the items that they show, and the `html` exporter."""
