"""OpenTelemetry: calls as spans, their delivery over OTLP, and a processor for the way in."""
