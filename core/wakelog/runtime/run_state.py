"""What all calls of a run share while one process records a segment of it."""

import threading
from collections import Counter
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from wakelog.base.errors import Stop
from wakelog.bus.buffer import Buffer
from wakelog.bus.drafts import Parcel, Ticket
from wakelog.bus.filters import level_of
from wakelog.format.jsontext import JsonObject
from wakelog.format.payloads import Ending, RunCompleted
from wakelog.journal.keys import Keys
from wakelog.runtime.content import RunContent, saying_of
from wakelog.runtime.history import History
from wakelog.runtime.requested_tools import RequestedTools

if TYPE_CHECKING:
    from wakelog.runtime.calls import Call
    from wakelog.runtime.recorder import Recorder

_PLAIN_NAMES_KEPT, _PLAIN_NAME_LENGTH = 128, 64


class RunState:
    def __init__(self, recorder: Recorder, buffer: Buffer, keys: Keys, history: History) -> None:
        self.id = buffer.segment.run_id
        self.buffer = buffer
        self.detail_level = level_of(buffer.header)
        self.keys = keys
        self.history = history
        self.otel: JsonObject = {}  # What `run_started` says of the OpenTelemetry context.

        # These are the services that calls need.
        self.recorder = recorder
        self.store = recorder.store
        self.quota = recorder.quota
        self.scrub_name = recorder.scrubber.name
        self.is_secret_name = recorder.scrubber.is_secret_name
        self.names_from = recorder.scrubber.names_from
        self.source_ref = recorder.encoder.source_ref
        self.keeps_detail = recorder.filters.keeps_detail
        self.pseudonyms = buffer.pseudonyms

        # The lock is held to start or end a tool and to end the run, so no effect follows the end.
        self.lock = threading.RLock()
        self.root: Call | None = None  # The run's own block, for as long as the run is open.
        self.ending: RunCompleted | None = None
        self.stop: Stop | None = None  # A pause or a cancellation, which holds for the whole run.
        self.kill_scope: str | None = None  # The reach of the kill switch, once a commit saw it.
        self.killed_with: tuple[str, ...] = (self.id,)  # In a child process, its parents' too.
        self.framework_pauses: set[str] = set()  # Those that have not gone on yet.
        self.repeatable_effects = 0  # A start from the top would repeat this many tool calls.
        self.requested_tools: RequestedTools | None = None  # Those that a model has asked for.
        self.unfinished: dict[Callable[[], None], None] = {}  # Each ends a stream that is open.
        self.stands_for_block: str | None = None  # In a rerun, the program's own run has this name.
        self._content: RunContent | None = None
        self.plain_names: set[str] = set()  # These are known to be no secret's.
        self._counts: Counter[str] = Counter()

        # These are for the program that hosts the run, and are never stored.
        self.handle: Any = None  # The `wakelog.Run` that the user holds.
        self.messages: list[JsonObject] = []
        self.pending: list[JsonObject] = []  # The approvals and answers that a pause waits for.
        self.answers: JsonObject = {}

    @property
    def is_open(self) -> bool:
        return self.root is not None

    @property
    def takes_nested_blocks(self) -> bool:
        return self.is_open and not self.buffer.is_from_parent_process

    @property
    def content(self) -> RunContent:
        with self.lock:
            if self._content is None:
                self._content = RunContent(self.recorder.scrubber, self.buffer)
        return self._content

    def note_requested_tools(self, answers: list[JsonObject]) -> None:
        if self.requested_tools is None:
            self.requested_tools = RequestedTools()
        self.requested_tools.note(answers)

    def with_message(
        self, error: BaseException, ending: Ending, ticket: Ticket | Parcel | None = None
    ) -> Ticket | Parcel | None:
        """Add the error's message to what its event carries, if the settings ask for that."""
        if not (self.recorder.settings.capture_errors and self.recorder.allows_content):
            return ticket
        return self.content.parcel(ending, saying_of(error), ticket)

    def has_secret_name(self, names: Collection[str]) -> bool:
        if self.plain_names.issuperset(names):
            return False
        if any(map(self.is_secret_name, names)):
            return True
        if len(self.plain_names) + len(names) <= _PLAIN_NAMES_KEPT:
            self.plain_names.update(name for name in names if len(name) <= _PLAIN_NAME_LENGTH)
        return False

    def count(self, name: str) -> int:
        """Return how often this segment has come to `name`, this time included."""
        with self.lock:
            self._counts[name] += 1
            return self._counts[name]
