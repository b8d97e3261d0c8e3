"""`wakelog inspect`"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from wakelog.base.text import counted, printable
from wakelog.cli import figures, options, terminal
from wakelog.format import jsontext, kinds
from wakelog.format.documents import Document
from wakelog.format.fields import object_at
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace import short_name, state_after
from wakelog.format.values import FAILURE_KEY
from wakelog.query.exporting import totals_of
from wakelog.views.calls import CallNode
from wakelog.views.evidence import phase_of
from wakelog.views.names import Names
from wakelog.views.observed import joined
from wakelog.views.totals import Totals
from wakelog.views.tree import Branch, Tree, build_tree, is_notable
lazy from wakelog.cli import conversation

_MODEL = kinds.AGENT_DECISION_PROVIDER_CALL_ATTEMPTED.encode()
_DEFAULT_LIMIT = 1000
_MAX_INDENT_LEVELS = 40
_MAX_VALUE_CHARACTERS = 100
_KIND_STYLES = {
    "function": ("step", "blue"),
    "tool": ("tool", "yellow"),
    "agent": ("agent", "magenta"),
    "model": ("model", "green"),
}
_FLAGS = (("detached", "detached"), ("observed", "observed, not gated"))
_EVENT_FACTS = """
    binding condition_ref selected_edge_role iteration_index target_ref tool_ref selected_ref
    trigger_ref approval_ref interaction_ref failure_path_ref target_node_id
    budget_kind phase status effect_status decision runtime_error_code code reason
""".split()  # noqa: SIM905


@click.command()
@options.trace_argument
@click.option("--details", is_flag=True, help="Also show bindings, branches and all other events.")
@click.option("--messages", is_flag=True, help="Show the conversation with models instead.")
@click.option("--all", "show_all", is_flag=True, help=f"Show more than {_DEFAULT_LIMIT} entries.")
@click.option("--otel-out", type=options.OUTPUT_FILE, help="Also write its spans as OTLP/JSON.")
@options.segment_option
@options.store_option
def inspect(
    trace_name: str,
    details: bool,
    messages: bool,
    show_all: bool,
    otel_out: Path | None,
    segment: int | None,
    store: str | None,
) -> None:
    """Show a run as a tree of calls."""
    limit = None if show_all else _DEFAULT_LIMIT
    options.check_output(otel_out, options.settings_here(store).store if otel_out else None)
    with options.opened_trace(trace_name, store, segment) as trace:
        if otel_out is not None:
            from wakelog.config.exporting import Exporter

            with options.output_to(otel_out) as file:
                Exporter("otel", options.settings_here(store)).write(trace, file)
        if messages:
            terminal.print_lines(conversation.lines(trace))
            return
        trace = joined(trace)
        trees = [(each, build_tree(each, limit=limit, details=details)) for each in trace.segments]
        has_models = any(_MODEL in chunk for each in trace.segments for chunk in each.chunks())
        totals = totals_of(trace, options.settings_here(store).prices) if has_models else Totals()
    lines = (line for document, tree in trees for line in _lines(document, tree))
    terminal.print_lines(itertools.chain(lines, _summed_up(totals.figures())))


def _summed_up(totals: JsonObject) -> Iterator[str]:
    """A run that called no model needs no more than its tree."""
    if tokens := figures.tokens(totals):
        counts = (f"{totals[name]:,} {name}" for name in ("calls", "failures", "refusals"))
        yield _dim(f"{', '.join(counts)}; tokens in / out: {tokens}; cost: {figures.cost(totals)}")


def _lines(document: Document, tree: Tree) -> Iterator[str]:
    yield _heading(document, tree)
    stack: list[tuple[Branch | JsonObject, str, bool]] = []
    names = Names()
    for call in tree.calls:
        names.note(call.target_ref, call.start)
    _push(stack, tree.root, "")
    while stack:
        entry, indent, is_last = stack.pop()
        text = (
            _call(entry.call, names, live=document.live)
            if isinstance(entry, Branch)
            else _event(entry)
        )
        yield _dim(indent + ("└─ " if is_last else "├─ ")) + text
        if isinstance(entry, Branch):
            deeper = indent + ("   " if is_last else "│  ")
            _push(stack, entry, deeper[: 3 * _MAX_INDENT_LEVELS])
    if tree.omitted_count:
        yield _dim(f"… and {tree.omitted_count:,} more; --all shows them")


def _push(stack: list[tuple[Branch | JsonObject, str, bool]], branch: Branch, indent: str) -> None:
    """Push the branch's entries in reverse, each with whether it is the branch's last."""
    stack += [(entry, indent, place == 0) for place, entry in enumerate(reversed(branch.entries))]


def _heading(document: Document, tree: Tree) -> str:
    root = tree.root.call
    start = root.start.get("payload", {})
    ending = root.end["payload"] if root.end else {}
    state = root.end and state_after(root.end["kind"], ending)
    parts = [
        click.style(printable(short_name(root.target_ref)), bold=True),
        terminal.styled_state(state or ("recording" if document.live else "interrupted")),
        "" if state == "succeeded" else printable(ending.get("reason") or ending.get("code", "")),
        _duration(root),
        _dim(counted(tree.event_count, "event")),
        _dim(printable(document.header["run"]["run_id"])),
        *(printable(f"{name}={text}") for name, text in object_at(start, "labels").items()),
        *(click.style(text, fg="yellow") for flag, text in _FLAGS if start.get(flag)),
    ]
    return "  ".join(filter(None, parts))


def _call(call: CallNode, names: Names, *, live: bool) -> str:
    start, end = call.start.get("payload", {}), (call.end or {}).get("payload", {})
    kind = call.target_ref.partition(":")[0]
    label, colour = _KIND_STYLES.get(kind, (printable(kind), "cyan"))
    name = names.of(call.target_ref, call.start)
    if "tool_version" in start:
        name += f"@{start['tool_version']}"
    text = f"{click.style(label, fg=colour)} {printable(name)}"
    if isinstance(arguments := start.get("arguments"), dict):
        listed = ", ".join(f"{key}={_json(value)}" for key, value in arguments.items())
        text += _dim(f"({_brief(listed)})")
    if "result" in end:
        text += _dim(f" → {_brief(_json(end['result']))}")
    parts = [text, _duration(call), _dim(_remarks(start, end)), _outcome(call, end, live=live)]
    return "  ".join(part for part in parts if click.unstyle(part))


def _remarks(start: JsonObject, end: JsonObject) -> str:
    remarks = [f"{count} {key.replace('_', ' ')}" for key, count in object_at(end, "usage").items()]
    if number := start.get("identical_invocation_number"):
        remarks.append(f"identical call {number}, as step {start.get('repeated_from_step')}")
    if end.get("result_origin") == "read_back":
        remarks.append("read back, not run")
    if failure := object_at(start, FAILURE_KEY) or object_at(end, FAILURE_KEY):
        remarks.append(f"values withheld, since the policy {failure.get('policy')} failed")
    return printable(", ".join(remarks))


def _outcome(call: CallNode, end: JsonObject, *, live: bool) -> str:
    if call.outcome == "open":
        doubt = ", outcome unknown" if call.target_ref.startswith("tool:") else ""
        return click.style("running", fg="cyan") if live else click.style(f"open{doubt}", fg="red")
    if call.outcome in ("returned", "abandoned", "paused"):
        return "" if call.outcome == "returned" else _dim(call.outcome)
    effects = {
        "unknown": ", outcome unknown",
        "not_dispatched": ", not run",
        "not_applied": ", not applied",
    }
    text = f"{call.outcome}: {end.get('runtime_error_code')}{_place(end)}"
    text += effects.get(str(end.get("effect_state")), "")
    return click.style(printable(text), fg="red" if call.outcome == "failed" else "yellow")


def _event(event: JsonObject) -> str:
    payload = event.get("payload", {})
    facts = " ".join({str(payload[key]): None for key in _EVENT_FACTS if key in payload})
    if (decision := object_at(payload, "evidence").get("scorer_decision")) is not None:
        facts += f"scored {_json(decision)}"
    text = f"{phase_of(event) or event['kind']} {_brief(facts + _place(payload))}".rstrip()
    if decider := payload.get("decided_by"):
        text += f" by {printable(str(decider))}"
    if comment := payload.get("comment"):
        text += f": {_brief(_json(comment))}"
    if "subject" in payload:  # The subject is never shortened, since a person is to approve it.
        text += f" for {printable(_json(payload['subject']))}"
    return click.style(text, fg="red") if is_notable(event["kind"]) else _dim(text)


def _place(payload: JsonObject) -> str:
    match payload.get("raised_at"):
        case {"source_id": source, "start_line": int(line)}:
            return f" at {source}:{line + 1}"
    return ""


def _duration(call: CallNode) -> str:
    return "" if call.duration_us is None else figures.duration(call.duration_us / 1000)


def _json(value: Any) -> str:
    return jsontext.encode(value).decode()


def _brief(text: str) -> str:
    cut = text if len(text) <= _MAX_VALUE_CHARACTERS else f"{text[: _MAX_VALUE_CHARACTERS - 1]}…"
    return printable(cut)


def _dim(text: str) -> str:
    return click.style(text, dim=True)
