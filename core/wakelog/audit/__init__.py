"""Audits a run, and bundles the audited attempts of a job. Nothing here writes to a journal."""
