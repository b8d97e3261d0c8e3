"""The bus: drafts wait in a run's buffer, then pass filter, number, observe and persist."""
