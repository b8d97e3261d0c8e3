"""The `rules` policy: keeps, drops, masks or pseudonymises by path, key or pattern."""

from wakelog_plugins.policies.rules.policy import RulesPolicy

__all__ = ["RulesPolicy"]
