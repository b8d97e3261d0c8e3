"""The text of an event that depends only on a place in the program, encoded once for each."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path

from wakelog import project
from wakelog.bus.drafts import NOTED, CallSite, Source, Target
from wakelog.model import jsontext
from wakelog.model.jsontext import JsonObject
from wakelog.model.kinds import DETAIL_KINDS

_REMEMBERED = 4096

# What the start, the end and the failure of a call are named, by the kind of its target.
_KINDS = {
    "function": ("call_started", "call_completed", "failure_detected"),
    "branch": ("parallel_branch_started", "parallel_branch_completed", "parallel_branch_suspended"),
    "model": (
        "agent_decision_provider_call_attempted",
        "agent_decision_provider_returned",
        "failure_detected",
    ),
}


def piece(value: JsonObject | str) -> str:
    """The JSON text of an object or a string, without its braces or quotes.

    Pieces hold UTF-8 as Latin-1, which keeps Python's strings at one byte a character.
    """
    return jsontext.encode(value)[1:-1].decode("latin-1")


class Sites:
    """Every name passes `scrub` on its way into a site, and no path leaves as absolute."""

    def __init__(self, root: Path, scrub: Callable[[str], str]) -> None:
        self._root = root
        self.name = functools.lru_cache(_REMEMBERED)(scrub)
        self.of_call = functools.lru_cache(_REMEMBERED)(self._of_call)
        self.of_span = functools.lru_cache(_REMEMBERED)(self._of_span)
        self.inside = functools.lru_cache(_REMEMBERED)(self._inside)

    def source_ref(self, source: Source) -> JsonObject:
        """Lines count from 0, as in Touba. Code outside the project is named by its module."""
        source_id = project.relative_source(source.filename, self._root)
        return {
            "source_id": self.name(source_id or f"module:{source.module}"),
            "start_line": max(source.line - 1, 0),
        }

    def _of_call(self, caller: Target, target: Target, agent: Target | None) -> CallSite:
        """Python has no flow graph: a node stands for all calls of one target by one caller."""
        target_ref = self.name(target.ref)
        facts: JsonObject = {"target_ref": target_ref, **self._who(caller, agent)}
        if (version := target.version) is not None:
            facts["tool_version"] = self.name(version) if isinstance(version, str) else version
        site = self._site(caller, zlib.crc32(target_ref.encode()), target.source, facts)
        linked = f'{site}"call_started_event_id":"'
        started, completed, failed = _KINDS.get(target.ref.partition(":")[0], _KINDS["function"])
        return CallSite(
            started + site, completed + linked, failed + linked, self.of_span(target, agent)
        )

    def _inside(self, kind: str, owner: Target, source: Source | None, agent: Target | None) -> str:
        if kind not in DETAIL_KINDS:
            return f'{kind.removeprefix(NOTED)}","payload":{{'
        facts = self._who(owner, agent) if kind == "binding_created" else {}
        return kind + self._site(owner, source.line if source else None, source, facts)

    def _of_span(self, target: Target, agent: Target | None) -> str:
        names = {"target_ref": self.name(target.ref)}
        if agent is not None:
            names["agent_ref"] = self.name(agent.ref)
        return f'",{piece(names)}}}}}}}\n'

    def _who(self, caller: Target, agent: Target | None) -> JsonObject:
        return {"caller_ref": self.name(caller.ref), "agent_ref": agent and self.name(agent.ref)}

    def _site(
        self, owner: Target, node: int | None, source: Source | None, facts: JsonObject
    ) -> str:
        """From the end of the kind to where the next member of the payload can follow."""
        owner_ref = self.name(owner.ref)
        air_ref: JsonObject = {"flow_graph_ref": f"graph:{owner_ref}", "owner_ref": owner_ref}
        if node is not None:
            air_ref["node_id"] = f"node:graph:{owner_ref}:{node}"
        if source is not None:
            air_ref["source_ref"] = self.source_ref(source)
        return f'","air_ref":{{{piece(air_ref)}}},"payload":{{{piece(facts)}{"," if facts else ""}'
