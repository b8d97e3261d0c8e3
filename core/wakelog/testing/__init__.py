"""Contract tests for plugins. They need pytest."""
