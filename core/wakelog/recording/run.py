"""A run: opens its segment, ends it once, and reports a storage failure to its owner."""

import logging
import threading
import time
import uuid
from collections import Counter
from typing import TYPE_CHECKING, Any

from wakelog.bus.barrier import Barrier, Waits
from wakelog.bus.buffer import Buffer
from wakelog.bus.drafts import Call, Draft
from wakelog.errors import Cancelled, Paused, Stop
from wakelog.evidence.phases import note_envelope
from wakelog.governance import governor
from wakelog.governance.history import History, history_of
from wakelog.governance.terms import Terms
from wakelog.journal.keys import Keys
from wakelog.model import trace
from wakelog.model.fields import object_at
from wakelog.model.jsontext import JsonObject
from wakelog.otel.context import start_facts
from wakelog.recording import failures, segments
from wakelog.recording.details import close_scope
from wakelog.recording.notes import named, note
from wakelog.recording.snapshot import snapshot
from wakelog.recording.targets import target

if TYPE_CHECKING:
    from wakelog.recording.pipeline import Pipeline

NO_TERMS = Terms()

_log = logging.getLogger("wakelog")


class Run:
    """What `with wakelog.run(...) as run` gives."""

    def __init__(self, pipeline: "Pipeline") -> None:
        self.id = f"run-{uuid.uuid4()}"
        self.pipeline = pipeline
        self.segment_number = 0
        self.detail = pipeline.settings.pure_function_detail
        self.keys: Keys
        self.otel: JsonObject = {}
        self.open = False
        self.ending: JsonObject = {}  # The terminal's `status` and `reason`, once it has ended.
        # Held to start or end a tool and to end the run, so that no effect follows the terminal.
        self.lock = threading.RLock()

        # For the host. None of these is ever stored.
        self.result: Any = None
        self.messages: list[JsonObject] = []
        self.pending: list[JsonObject] = []  # The approvals and answers that a pause waits for.
        self.answers: JsonObject = {}

        self.stop: Stop | None = None  # A pause or a cancellation, which holds for the whole run.
        self.waits: set[str] = set()  # The pauses of frameworks that have not gone on.
        self.history = History()
        self.repeatable_effects = 0  # The dispatches that a start from the top would repeat.
        self._counts: Counter[str] = Counter()
        self.root: Call | None = None  # Its own block, while it is open.

    @property
    def reference(self) -> JsonObject:
        """The `touba-trace-reference-v1` of this segment, once it has ended."""
        return self.pipeline.journal.reference(self.id, self.segment_number)

    def cancel(self) -> None:
        """From any thread: refuse every later dispatch. What is running is left to finish."""
        if root := self.root:
            governor.cancel(root)

    def count(self, name: str) -> int:
        """How often this segment has come to `name`, this time included."""
        with self.lock:
            self._counts[name] += 1
            return self._counts[name]

    def begin(
        self,
        name: str | None,
        terms: Terms = NO_TERMS,
        facts: JsonObject | None = None,
        *,
        despite_quota: bool = False,
    ) -> Call:
        """Draft the start, and return the call that stands for the run's own block."""
        pipeline, now = self.pipeline, time.time()
        self.keys = pipeline.prepare()
        if not despite_quota:
            pipeline.quota.check()
        buffer, resumed = self._open_segment(name, terms, trace.timestamp(int(now * 1000)))
        self.root = root = Call(self, buffer, target(buffer.run["entry_ref"]), None, None, now)
        data = None if terms.metadata is None else snapshot({"metadata": terms.metadata}, buffer)
        self.detail = buffer.run.get("pure_function_detail", "full")
        filters = pipeline.filters(self.detail)
        first = next(pipeline.journal.events(self.id)).get("payload") if resumed else None
        service, scrub = pipeline.settings.project.name, pipeline.chain.sites.name
        self.otel = start_facts(service, scrub, object_at(first, "otel") if resumed else None)
        facts = {
            "entry_ref": root.target.ref,
            "filters": [plugin.name for plugin in filters],
            **pipeline.policy_facts,
            "pseudonym_check": buffer.pseudonyms.check,
            "otel": self.otel,
            **resumed,
            **(facts or {}),
        }
        buffer.drafts.append(Draft("run_started", now, root, data, facts))
        impose(terms, root)
        self.open = True
        pipeline.writer.adopt(buffer)
        return root

    def _open_segment(self, name: str | None, terms: Terms, at: str) -> tuple[Buffer, JsonObject]:
        pipeline, journal = self.pipeline, self.pipeline.journal
        if terms.resume is None:
            segment, facts = segments.first_segment(self._identity(name), at), JsonObject()
        else:
            segment, facts = segments.next_segment(
                journal, terms.resume, terms.accept_changed_program, pipeline.program().digest, at
            )
        self.id, self.segment_number = segment.run_id, segment.number
        key = pipeline.settings.pseudonym_key
        pseudonyms = self.keys.pseudonyms(self.id, key)
        if terms.resume is not None:
            pseudonyms = segments.pseudonyms_of(journal, self.id, self.keys, key)
            self.history = history_of(journal.trace(self.id))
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
        if self.detail == "calls":
            identity["pure_function_detail"] = "calls"
        return identity


def await_start(root: Call) -> Waits:
    """A run that cannot be written does not start."""
    buffer = root.buffer
    yield Barrier(buffer, sync=False)
    if buffer.error and buffer.error.code == "TraceRunNotOwned" and buffer.segment.number:
        raise segments.held_elsewhere(root.run.id)  # Another process resumed it first.
    buffer.raise_if_failed()


def impose(terms: Terms, block: Call) -> None:
    """Hold a run's own block, or a nested one, to its terms."""
    block.run.answers |= terms.answers or {}
    ref = "run"
    if block.parent is not None:  # A resumed program comes to the same blocks in the same order.
        name = named(block, block.target.ref)
        ref = f"{name}#{block.run.count(name)}"
    if terms.governs or ref in block.run.history.limits:
        block.governor = governor.Governor(block, terms, ref)
    if terms.job is not None:
        note_envelope(block, terms.job, governor.tenant_of(block))


def stop_of(block: Call) -> Stop | None:
    """What has stopped a block, even if its code has caught the error."""
    return block.run.stop or (block.governor.stop if block.governor else None)


def cause_of_end(root: Call, error: BaseException | None) -> BaseException | None:
    if error is not None and failures.is_clean_exit(error):
        error = None
    pause = Paused("a framework waits for a person") if root.run.waits else None
    return root.buffer.error or stop_of(root) or error or pause


def ending_by(cause: BaseException | None, root: Call) -> JsonObject:
    if cause is None:
        return {"status": "success", "reason": "completed"}
    if isinstance(cause, Stop):
        return {"status": cause.status, "reason": cause.code}
    if failures.is_cancellation(cause):
        return {"status": "cancelled", "reason": "cancelled"}
    return {
        "status": "failure",
        "reason": failures.failure_facts(cause, root)["runtime_error_code"],
    }


def draft_end(root: Call, error: BaseException | None) -> None:
    buffer, run = root.buffer, root.run
    with run.lock:
        if not run.open:
            return
        run.open = buffer.recording = False
        run.root = None
    if root.governor:
        root.governor.close(root)
    cause, now = cause_of_end(root, error), time.time()
    if cause is None or isinstance(cause, Paused):
        close_scope(root, now)
    else:
        facts = {"failure_mode": "run", **failures.failure_facts(cause, root)}
        buffer.drafts.append(Draft("failure_detected", now, root, None, facts))
    if isinstance(cause, Cancelled):
        note(root, "run_cancelled", governor.cause(cause.code, buffer.killed or "runtime"))
    run.ending = ending_by(cause, root)
    buffer.drafts.append(Draft("run_completed", now, root, None, run.ending))


def end(root: Call, error: BaseException | None) -> Waits:
    """End the run, synced. A storage failure is raised unless another error is on its way."""
    buffer = root.buffer
    if buffer.inherited:
        return
    draft_end(root, error)
    yield Barrier(buffer, sync=True)
    if error is None or isinstance(error, Paused) or failures.is_clean_exit(error):
        buffer.raise_if_failed()
    elif buffer.error is not None and error.__cause__ is not buffer.error:
        _log.warning("run %s was not wholly recorded: %s", root.run.id, buffer.error)
