"""The runs that record what an operator did. Each belongs to the tenant whom it concerns."""

from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import RunStarted
from wakelog.runtime import runs
from wakelog.runtime.blocks import BlockCall
from wakelog.runtime.recorder import Recorder
from wakelog.runtime.terms import Terms
from wakelog.views.labels import HIDDEN


def operators_run(
    recorder: Recorder, name: str, tenant: str | None, metadata: JsonObject | None = None
) -> BlockCall:
    """`tenant` is as the index shows it, so a hidden one is known only by its digest."""
    facts = RunStarted()
    if tenant and tenant.startswith(HIDDEN):
        facts.label_digests, tenant = {"tenant": tenant.removeprefix(HIDDEN)}, None
    terms = Terms(metadata=metadata, tenant=tenant)
    return runs.begin(recorder, name, terms, facts, despite_quota=True)
