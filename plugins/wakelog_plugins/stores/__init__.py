"""Stores: where a journal is kept."""
