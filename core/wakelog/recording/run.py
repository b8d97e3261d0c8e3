"""A run: opens its segment, ends it once, and reports a storage failure to its owner."""

import logging
import threading
import time
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from wakelog.bus.barrier import Barrier, Waits
from wakelog.bus.buffer import Buffer
from wakelog.bus.drafts import Call, Draft
from wakelog.journal.store import Segment
from wakelog.model import jsontext, trace
from wakelog.model.jsontext import JsonObject
from wakelog.recording import failures
from wakelog.recording.details import close_scope
from wakelog.recording.snapshot import snapshot
from wakelog.recording.targets import target

if TYPE_CHECKING:
    from wakelog.recording.pipeline import Pipeline

_log = logging.getLogger("wakelog")


class Run:
    """What `with wakelog.run(...) as run` gives."""

    def __init__(self, pipeline: "Pipeline") -> None:
        self.id = f"run-{uuid.uuid4()}"
        self.pipeline = pipeline
        self.open = False
        self.ending: JsonObject = {}  # The terminal's `status` and `reason`, once it has ended.
        # Held to start or end a tool and to end the run, so that no effect follows the terminal.
        self.lock = threading.RLock()

    def begin(
        self,
        name: str | None,
        metadata: Mapping[str, Any] | None = None,
        facts: JsonObject | None = None,
    ) -> Call:
        """Draft the start, and return the call that stands for the run's own block."""
        pipeline, now = self.pipeline, time.time_ns()
        program = pipeline.program()
        entry = target(f"function:{program.module}/{'main' if name is None else name}")
        entry_ref = pipeline.chain.sites.name(entry.ref)
        identity = {
            "run_id": self.id,
            "air_schema_version": trace.AIR_SCHEMA_VERSION,
            "air_digest": program.digest,
            "module_ref": f"module:{program.module}",
            "entry_ref": entry_ref,
        }
        if pipeline.settings.pure_function_detail == "calls":
            identity["pure_function_detail"] = "calls"
        header = jsontext.encode(trace.header_of(identity))
        started_at = trace.timestamp(now // 1_000_000)
        segment = Segment(self.id, 0, str(uuid.uuid4()), header, 0, started_at)
        buffer = Buffer(pipeline.writer, segment, pipeline.pseudonyms(self.id))
        root = Call(self, buffer, entry, None, None, now)
        data = None if metadata is None else snapshot({"metadata": metadata}, buffer)
        facts = {"entry_ref": entry_ref, **pipeline.active_plugins, **(facts or {})}
        buffer.drafts.append(Draft("run_started", now, root, data, facts))
        self.open = True
        pipeline.writer.adopt(buffer)
        return root


def await_start(root: Call) -> Waits:
    """A run that cannot be written does not start."""
    yield Barrier(root.buffer, sync=False)
    root.buffer.raise_if_failed()


def draft_end(root: Call, error: BaseException | None) -> None:
    buffer = root.buffer
    if error is not None and failures.is_clean_exit(error):
        error = None
    error = buffer.error or error
    with root.run.lock:
        if not root.run.open:
            return
        root.run.open = buffer.recording = False
    now = time.time_ns()
    if error is None:
        close_scope(root, now)
        ending = {"status": "success", "reason": "completed"}
    else:
        facts = {"failure_mode": "run", **failures.failure_facts(error, root)}
        buffer.drafts.append(Draft("failure_detected", now, root, None, facts))
        if failures.is_cancellation(error):
            ending = {"status": "cancelled", "reason": "cancelled"}
        else:
            ending = {"status": "failure", "reason": facts["runtime_error_code"]}
    root.run.ending = ending
    buffer.drafts.append(Draft("run_completed", now, root, None, ending))


def end(root: Call, error: BaseException | None) -> Waits:
    """End the run, synced. A storage failure is raised unless another error is on its way."""
    buffer = root.buffer
    if buffer.inherited:
        return
    draft_end(root, error)
    yield Barrier(buffer, sync=True)
    if error is None or failures.is_clean_exit(error):
        buffer.raise_if_failed()
    elif buffer.error is not None and error.__cause__ is not buffer.error:
        _log.warning("run %s was not wholly recorded: %s", root.run.id, buffer.error)
