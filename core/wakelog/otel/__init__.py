"""OpenTelemetry on the way in: its context, and spans that others have recorded."""
