"""The journal: the store protocol, and the rules that hold on every store."""
