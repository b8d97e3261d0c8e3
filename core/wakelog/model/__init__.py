"""The `touba-trace-v1` vocabulary: event kinds, identities, JSON text and validation."""
