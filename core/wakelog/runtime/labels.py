"""A block's labels: its tenant, user and session, and the digests by which they are found."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from wakelog.base.errors import NotResumable
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import Labelled, RunStarted
from wakelog.journal.keys import Keys
from wakelog.runtime import tenants
from wakelog.runtime.terms import Terms

if TYPE_CHECKING:
    from wakelog.runtime.run_state import RunState

NAMES = ("tenant", "user", "session")


def given_in(terms: Terms) -> dict[str, str]:
    return {name: str(value) for name in NAMES if (value := getattr(terms, name)) is not None}


def describe(terms: Terms, run: RunState, facts: Labelled) -> JsonObject:
    """Add the digests of the labels and the metadata to `facts`, and return the user's data."""
    labels, data, keys = given_in(terms), dict[str, Any](), run.keys
    digests = {name: keys.search_digest(name, text) for name, text in labels.items()}
    if digest := tenants.hidden_digest(labels.get("tenant", ""), keys):
        digests["tenant"], first = digest, run.history.first_start
        del labels["tenant"]
        if first and first.labels and (first.label_digests or {}).get("tenant") == digest:
            labels = {
                name: first.labels[name] for name in first.labels if name == "tenant"
            } | labels
    facts.label_digests = digests | (facts.label_digests or {})
    if labels:
        data["labels"] = labels
    if terms.metadata is not None:
        data["metadata"] = terms.metadata
    if isinstance(terms.metadata, Mapping):
        facts.metadata_digests = keys.metadata_digests(terms.metadata, run.is_secret_name) or None
    return data


def resumed(terms: Terms, run_id: str, first: RunStarted, keys: Keys, facts: Labelled) -> Terms:
    """Return the terms with the labels of the run's start. Another tenant would pay again.

    A label that a policy has hidden keeps its digest, which is put into `facts`.
    """
    if (digests := first.label_digests) is None:  # Release 0.1.0 recorded no labels.
        return terms
    given, recorded = given_in(terms), first.labels or {}
    facts.label_digests = {name: digests[name] for name in digests if name not in given}
    labels = {name: str(recorded[name]) for name in NAMES if name in recorded} | given
    digest, tenant = digests.get("tenant"), labels.get("tenant")
    if "tenant" in given and digest not in tenants.digests_of(given["tenant"], keys):
        whose = "another tenant's" if digest else "no tenant's"
        raise NotResumable(f"run {run_id} is {whose}", "TenantChanged")
    if digest:
        labels["tenant"] = tenants.known_as(digest, tenant, keys)
    return replace(terms, **labels)
