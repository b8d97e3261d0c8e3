"""Reading traces, from a file or a journal alike, and folding their events into calls."""
