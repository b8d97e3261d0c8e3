"""What a tool declares, and what one of its calls carries."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from wakelog.bus.barrier import Barrier, Waits
from wakelog.bus.drafts import Call
from wakelog.errors import StorageError
from wakelog.governance import governor
from wakelog.governance.terms import Name, Seconds
from wakelog.model.jsontext import JsonObject

if TYPE_CHECKING:
    from wakelog.governance.guard import Attempt


class Contract(msgspec.Struct, frozen=True):
    read_only: bool = False
    authority: Name | None = None
    expects: Name | None = None
    timeout: Seconds | None = None
    settle: Seconds = 60


class ToolCall(Call):
    lone: bool = False  # Made outside any run, it is all that its own run holds.
    read_only: bool = False
    reads_back: bool = False  # Whether its `verify` is running.
    leave_span: Callable[[], object] | None = None
    attempt: "Attempt | None" = None
    observed: JsonObject | None = None  # The evidence of its outcome so far, if it keeps any.


def cleared(call: Call, *, charge: bool = True) -> Waits:
    """The gate before an effect or a model call: governance, the quota, and a synced commit."""
    buffer = call.buffer
    assert call.parent
    if buffer.governed:
        governor.admit(call.parent, call.target.ref, charge=charge)
    try:
        call.run.pipeline.quota.check()
    except StorageError as error:
        buffer.fail(error)
    else:
        yield Barrier(buffer, sync=True)
    buffer.raise_if_failed()
    # The commit may have brought the kill switch, or taken the last of the time.
    if buffer.governed:
        governor.admit(call.parent, call.target.ref, charge=False)
