"""The `otlp` observer: ships from a thread of the recording process. No run ever waits for it."""

import contextvars
import os
import threading
from contextlib import closing

import wakelog
from wakelog.plugin import hookimpl, recording_suspended
from wakelog_plugins.otel.destination import from_variables
from wakelog_plugins.otel.shipper import Shipper


class OtlpObserver:
    """Ships spans in a thread.

    At exit the thread gets `exit_seconds` for what is left, unless the receiver is already failing.
    """

    one_per_journal = True

    def __init__(
        self, exit_seconds: float = 1, cursor: str | None = None, content: bool = False
    ) -> None:
        self._with_content = content is True
        self._exit_seconds, self._cursor = float(exit_seconds), cursor
        is_off = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
        self._destination = None if is_off else from_variables()
        self._running: tuple[int, Shipper, threading.Thread] | None = None

    @hookimpl
    def wakelog_open(self, journal: wakelog.Journal) -> None:
        self._store = journal.store

    @hookimpl
    def wakelog_observe(self) -> None:
        if self._destination and (self._running is None or self._running[0] != os.getpid()):
            shipper = Shipper(
                self._store,
                self._destination,
                self._cursor,
                patience=None,
                with_content=self._with_content,
            )
            thread = threading.Thread(
                target=_ship,
                args=(shipper,),
                name="wakelog-otlp",
                daemon=True,
                context=contextvars.Context(),
            )
            thread.start()
            self._running = (os.getpid(), shipper, thread)

    @hookimpl
    def wakelog_close(self) -> None:
        running, self._running = self._running, None
        if running and running[0] == os.getpid():
            _, shipper, thread = running
            shipper.stop.set()
            thread.join(0 if shipper.delivery.failing else self._exit_seconds)


def _ship(shipper: Shipper) -> None:
    """Ship with instrumentation off, so that an instrumented HTTP client does not trace this."""
    from opentelemetry import context

    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    with recording_suspended(), closing(shipper.delivery):
        shipper.follow()
