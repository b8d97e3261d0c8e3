"""`wakelog audit`"""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from wakelog.base.errors import InvalidTrace, NotFound
from wakelog.base.files import replaced_when_complete
from wakelog.base.text import counted, printable
from wakelog.cli import options, terminal, verdicts
from wakelog.cli.filtering import filter_options
from wakelog.format.documents import Trace
from wakelog.format.fields import object_at
from wakelog.format.indented import indented
from wakelog.format.jsontext import JsonObject
from wakelog.pipeline.opening import open_journal
from wakelog.views.timeline import timeline_text
lazy from wakelog.audit.artifacts import read_json, read_source
lazy from wakelog.audit.effects import Settled
lazy from wakelog.audit.report import Audit, Request
lazy from wakelog.audit.scanner import Scanner
lazy from wakelog.config import pinning

_FILE = click.Path(dir_okay=False, path_type=Path)
_REPORT_SUFFIX = ".trace-audit-report.json"
_TIMELINE_SUFFIX = ".trace-timeline.json"


@click.command()
@click.option("--trace", "trace_name", metavar="TRACE", help="The run to audit, or give filters.")
@filter_options
@click.option("--require-pin", "pin", type=_FILE, help="Fail a run that had another pin, or none.")
@click.option("--air", type=_FILE, help="Its AIR, or its descriptor from `wakelog program`.")
@click.option("--source", "sources", type=_FILE, multiple=True, help="A source file. Repeatable.")
@click.option("--manifest", type=_FILE, help="A Touba runtime manifest.")
@click.option("--audit-manifest", type=_FILE, help="An earlier audit's manifest, to compare with.")
@click.option(
    "--retention-class",
    default="local_debug",
    metavar="CLASS",
    help="local_debug (the default), project_audit, security_review or regulated_export.",
)
@click.option("--redaction-policy", metavar="POLICY", help=verdicts.POLICY_HELP)
@click.option("--export", type=_FILE, help="If the status is ok, write the report and artifacts.")
@click.option("--report-out", type=_FILE, help=f"Write the report to *{_REPORT_SUFFIX}.")
@click.option("--timeline-out", type=_FILE, help=f"If it is ok, write *{_TIMELINE_SUFFIX}.")
@verdicts.output_option
@options.segment_option
@options.store_option
def audit(
    trace_name: str | None,
    filters: Any,
    pin: Path | None,
    air: Path | None,
    sources: tuple[Path, ...],
    manifest: Path | None,
    audit_manifest: Path | None,
    retention_class: str,
    redaction_policy: str | None,
    export: Path | None,
    report_out: Path | None,
    timeline_out: Path | None,
    output: str,
    segment: int | None,
    store: str | None,
) -> None:
    """Check a run's trace, its evidence, and what it may leak; or check each run that matches.

    Exits with 0 if the status is ok, 1 for a warning or a failure, and 2 if it cannot check.
    """
    _check_suffix("--report-out", report_out, _REPORT_SUFFIX)
    _check_suffix("--timeline-out", timeline_out, _TIMELINE_SUFFIX)
    if len({source.resolve() for source in sources}) < len(sources):
        raise click.UsageError("SourceArtifactDuplicate: a --source is given twice")
    if (trace_name is None) == (not filters):
        raise click.UsageError("give either --trace or filters, such as --since 7d")
    if filters and (export or timeline_out or audit_manifest or segment is not None):
        flags = "--export, --timeline-out, --audit-manifest and --segment"
        raise click.UsageError(f"{flags} are for one run; name it with --trace")
    with verdicts.unable_to_check():
        settings = options.settings_here(store)
        inputs = [Path(trace_name or ""), air, manifest, audit_manifest, pin, *sources]
        verdicts.prepare_outputs([export, report_out, timeline_out], inputs, settings.store)
        request = Request(
            air=read_json(air) if air else None,
            sources=[read_source(source) for source in sources],
            manifest=read_json(manifest) if manifest else None,
            audit_manifest=read_json(audit_manifest) if audit_manifest else None,
            retention_class=retention_class,
            redaction_policy=redaction_policy,
            required_pin=pinning.digest_of(pin) if pin else None,
        )
        scanner = Scanner(settings)
        if trace_name is None:
            reports = list(_reports_of_matching(store, filters, request, scanner))
        else:
            with ExitStack() as stack:
                subject, file_digest = _opened(trace_name, store, segment, stack)
                result = Audit(subject, file_digest, request, scanner)
                _write_artifacts(result, subject, export, timeline_out)
            reports = [result.report]
        document: Any = reports if filters else reports[0]
        _write(report_out, indented(document))
    _show(output, document)
    if any(_status(report) != "ok" for report in reports):
        sys.exit(1)


def _reports_of_matching(
    store: str | None, filters: Any, request: Request, scanner: Scanner
) -> Iterator[JsonObject]:
    """Audit each run that matches. If none does, nothing was checked, which must not pass."""
    with open_journal(store) as journal:
        with terminal.indexing(journal):
            run_ids = journal.run_ids(**filters)
        journal.warn_of_archives(filters)
        if not run_ids:
            raise NotFound("no run matches the filters, so nothing was checked", "TraceMissing")
        request = replace(request, settled=Settled(journal.store))
        for run_id in run_ids:
            yield Audit(journal.trace(run_id), None, request, scanner).report


def _write_artifacts(
    result: Audit, subject: Trace | InvalidTrace, export: Path | None, timeline: Path | None
) -> None:
    if result.status == "ok" and isinstance(subject, Trace):
        _write(export, result.export_text(subject))
        _write(timeline, timeline_text(subject))
    else:
        for path in filter(None, (export, timeline)):
            terminal.tell(f"{path} was not written, because the status is {result.status}")


def _check_suffix(flag: str, path: Path | None, suffix: str) -> None:
    if path is not None and not path.name.endswith(suffix):
        raise click.UsageError(f"the name after {flag} must end with {suffix}")


def _opened(
    name: str, store: str | None, segment: int | None, stack: ExitStack
) -> tuple[Trace | InvalidTrace, str | None]:
    """Return the trace or the fault in its header, and the file's digest if `name` is a file."""
    digest = None
    if options.is_file(name):
        name = options.rereadable_name(name, stack)
        with Path(name).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
    try:
        return stack.enter_context(options.opened_trace(name, store, segment)), digest
    except InvalidTrace as fault:
        return fault, digest


def _write(path: Path | None, pieces: Iterable[bytes]) -> None:
    if path is not None:
        with replaced_when_complete(path) as file:
            file.writelines(pieces)


def _status(report: JsonObject) -> str:
    return str(report["validationReport"]["status"])


def _show(output: str, document: Any) -> None:
    """Show one report, or a list. Of a list, the text shows the faulty runs and then the totals."""
    if output == "json" or isinstance(document, dict):
        first = document if isinstance(document, dict) else document[0]
        diagnostics = first["validationReport"]["diagnostics"]
        verdicts.show(output, indented(document), _facts(first), diagnostics)
        return
    for report in document:
        if _status(report) != "ok":
            _show(output, report)
            terminal.print_lines([""])
    statuses = Counter(map(_status, document))
    terms = Counter(fact for report in document for fact in set(_terms(report)))
    lines = [
        f"{printable(' '.join(fact))}: {counted(n, 'run')}" for fact, n in sorted(terms.items())
    ]
    totals = ", ".join(f"{statuses[each]:,} {each}" for each in ("ok", "warning", "failed"))
    terminal.print_lines([*lines, f"Runs {len(document):,}: {totals}"])


def _facts(report: JsonObject) -> Iterator[tuple[str, object]]:
    manifest = object_at(report, "traceAuditManifest")
    yield "Status", _status(report)
    yield "Run", manifest.get("run_id")
    yield "Retention", object_at(manifest, "retention").get("class")
    yield "Scrubber", object_at(manifest, "redaction").get("policy")
    yield "Digests", ", ".join(object_at(manifest, "artifacts"))
    yield from _terms(report)


def _terms(report: JsonObject) -> Iterator[tuple[str, str]]:
    validation = report["validationReport"]
    if validation["required_pinned_digest"]:
        yield "Required pin", validation["required_pinned_digest"]
    for terms in validation["recorded_under"]:
        names = (f"{each['name']} {each['version'] or ''}".strip() for each in terms["policies"])
        yield "Pin", terms["pinned_digest"] or "absent"
        yield "Policies", ", ".join(names) or "absent"
