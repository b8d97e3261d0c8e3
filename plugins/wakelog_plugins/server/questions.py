"""The routes that take filters: runs, statistics, the overview, effects and approvals."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

import wakelog
from wakelog.plugin import JsonObject
from wakelog_plugins.server.access import TENANT, question_of
from wakelog_plugins.server.replies import number, reply

_MAX_RUNS = 1000


def runs(request: Request) -> Response:
    journal, filters = question_of(request, "limit", "before", "q")
    try:
        limit, before = number(request, "limit", 50), number(request, "before")
    except wakelog.InvalidReference as error:  # That is answered in Touba's words, with no cause.
        raise wakelog.InvalidQuery(str(error)) from None
    if not 1 <= limit <= _MAX_RUNS:
        raise wakelog.InvalidQuery(f"limit is from 1 to {_MAX_RUNS}")
    found = journal.latest_runs(limit + 1, before, request.query_params.get("q", ""), **filters)
    page = [run for _, run in found[:limit]]
    if tenant := request.scope.get(TENANT):  # A run that tenants share has the totals of them all.
        page = [run for run in page if journal.belongs_to(run.run_id, tenant)]
    following = found[limit - 1][0] if len(found) > limit else None
    return _answer({"runs": page, "next": following}, journal, filters)


def stats(request: Request) -> Response:
    journal, filters = question_of(request, "by")
    return _answer(
        {"stats": journal.stats(request.query_params.getlist("by"), **filters)}, journal, filters
    )


def overview(request: Request) -> Response:
    journal, filters = question_of(request)
    return _answer(journal.overview(**filters), journal, filters)


def _answer(found: JsonObject, journal: wakelog.Journal, filters: Any) -> Response:
    """Reply, and say how many archives the answer leaves out, if there are any."""
    count = len(journal.archives_left_out(**filters))
    return reply(found | {"archives_left_out": count} if count else found)


def effect(request: Request) -> Response:
    journal: wakelog.Journal = request.app.state.journal
    return reply(journal.effect(request.path_params["effect"], request.scope.get(TENANT)))


def effects(request: Request) -> Response:
    journal, filters = question_of(request, "key", "all", "older_than")
    query = request.query_params
    if (shows_all := query.get("all", "false")) not in ("true", "false"):
        raise wakelog.InvalidQuery("all is true or false")
    found = journal.effects(
        key=query.get("key"),
        in_doubt=shows_all == "false",
        older_than=query.get("older_than"),
        **filters,
    )
    return reply({"effects": found})


def approvals(request: Request) -> Response:
    journal, filters = question_of(request)
    found = journal.approvals(**filters)
    if tenant := request.scope.get(TENANT):
        found = [each for each in found if journal.belongs_to(each["run_id"], tenant)]
    return reply({"approvals": found})
