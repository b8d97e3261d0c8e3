"""The `console` observer: a line on standard error for each event."""

import sys

from wakelog.plugin import JsonObject, hookimpl, printable

_SHOWN = ("entry_ref", "target_ref", "binding", "condition_ref", "runtime_error_code", "status")


class ConsoleObserver:
    @hookimpl
    def wakelog_observe(self, events: list[JsonObject]) -> None:
        sys.stderr.write("".join(f"{printable(_line(event))}\n" for event in events))
        sys.stderr.flush()


def _line(event: JsonObject) -> str:
    payload = event.get("payload", {})
    start = f"{event.get('observed_at', '')[11:23]} {event['run_id'][:12]}"
    facts = [str(payload[key]) for key in _SHOWN if key in payload]
    return " ".join([start, f"{event['sequence_index']:>4}", event["kind"], *facts])
