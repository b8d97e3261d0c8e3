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
from wakelog.journal.keys import Keys
from wakelog.model import trace
from wakelog.model.jsontext import JsonObject
from wakelog.recording import failures, segments
from wakelog.recording.details import close_scope
from wakelog.recording.segments import Resume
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
        self.segment_number = 0
        self.keys: Keys
        self.open = False
        self.ending: JsonObject = {}  # The terminal's `status` and `reason`, once it has ended.
        # Held to start or end a tool and to end the run, so that no effect follows the terminal.
        self.lock = threading.RLock()

    @property
    def reference(self) -> JsonObject:
        """The `touba-trace-reference-v1` of this segment, once it has ended."""
        return self.pipeline.journal.reference(self.id, self.segment_number)

    def begin(
        self,
        name: str | None,
        metadata: Mapping[str, Any] | None = None,
        facts: JsonObject | None = None,
        *,
        resume: Resume | None = None,
        despite_quota: bool = False,
    ) -> Call:
        """Draft the start, and return the call that stands for the run's own block."""
        pipeline, now = self.pipeline, time.time()
        self.keys = pipeline.prepare()
        if not despite_quota:
            pipeline.quota.check()
        buffer, resumed = self._open_segment(name, resume, trace.timestamp(int(now * 1000)))
        root = Call(self, buffer, target(buffer.run["entry_ref"]), None, None, now)
        data = None if metadata is None else snapshot({"metadata": metadata}, buffer)
        filters = pipeline.filters(buffer.run.get("pure_function_detail", "full"))
        facts = {
            "entry_ref": root.target.ref,
            "filters": [plugin.name for plugin in filters],
            **pipeline.policy_facts,
            "pseudonym_check": buffer.pseudonyms.check,
            **resumed,
            **(facts or {}),
        }
        buffer.drafts.append(Draft("run_started", now, root, data, facts))
        self.open = True
        pipeline.writer.adopt(buffer)
        return root

    def _open_segment(
        self, name: str | None, resume: Resume | None, at: str
    ) -> tuple[Buffer, JsonObject]:
        pipeline, journal = self.pipeline, self.pipeline.journal
        if resume is None:
            segment, facts = segments.first_segment(self._identity(name), at), JsonObject()
        else:
            segment, facts = segments.next_segment(journal, resume, pipeline.program().digest, at)
        self.id, self.segment_number = segment.run_id, segment.number
        pseudonyms = self.keys.pseudonyms(self.id, pipeline.settings.pseudonym_key)
        if resume is not None:
            segments.check_pseudonyms(journal, self.id, pseudonyms)
        return Buffer(pipeline.writer, segment, pseudonyms), facts

    def _identity(self, name: str | None) -> JsonObject:
        program = self.pipeline.program()
        entry_ref = f"function:{program.module}/{'main' if name is None else name}"
        identity = {
            "run_id": self.id,
            "air_schema_version": trace.AIR_SCHEMA_VERSION,
            "air_digest": program.digest,
            "module_ref": f"module:{program.module}",
            "entry_ref": self.pipeline.chain.sites.name(entry_ref),
        }
        if self.pipeline.settings.pure_function_detail == "calls":
            identity["pure_function_detail"] = "calls"
        return identity


def await_start(root: Call) -> Waits:
    """A run that cannot be written does not start."""
    buffer = root.buffer
    yield Barrier(buffer, sync=False)
    if buffer.error and buffer.error.code == "TraceRunNotOwned" and buffer.segment.number:
        raise segments.held_elsewhere(root.run.id)  # Another process resumed it first.
    buffer.raise_if_failed()


def draft_end(root: Call, error: BaseException | None) -> None:
    buffer = root.buffer
    if error is not None and failures.is_clean_exit(error):
        error = None
    error = buffer.error or error
    with root.run.lock:
        if not root.run.open:
            return
        root.run.open = buffer.recording = False
    now = time.time()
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
