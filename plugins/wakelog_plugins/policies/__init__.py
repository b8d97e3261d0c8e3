"""Policies: what is scrubbed from recorded values."""
