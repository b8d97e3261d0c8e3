"""The `default` policy: credentials, personal data and home paths. It is always on."""

from wakelog_plugins.policies.default.policy import DefaultPolicy

__all__ = ["DefaultPolicy"]
