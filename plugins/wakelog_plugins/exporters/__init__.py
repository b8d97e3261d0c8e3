"""Exporters: the formats in which a trace leaves."""
