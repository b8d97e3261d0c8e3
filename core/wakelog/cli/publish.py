"""`wakelog publish`"""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from wakelog.base.errors import NotFound
from wakelog.base.files import replaced_when_complete
from wakelog.base.text import counted
from wakelog.cli import options, terminal, verdicts
from wakelog.format.documents import Document
from wakelog.format.indented import indented
from wakelog.format.jsontext import JsonObject
from wakelog.format.trace_files import open_trace_file
from wakelog.journal.archiving import known_archives
from wakelog.pipeline.opening import open_journal

if TYPE_CHECKING:
    from wakelog.audit.jobs import Job
    from wakelog.journal.reader import Journal


@click.command()
@click.argument("names", metavar="JOB | RUN | FILE...", nargs=-1)
@click.option("--out", type=options.OUTPUT_FILE, help="The bundle to write: a zip file.")
@click.option("--check", type=options.OUTPUT_FILE, help="Check this bundle. Needs no journal.")
@click.option("--tenant", help="Whose job it is, if several tenants use its id.")
@click.option("--archive", "moved", multiple=True, type=Path, help="Where an archive has moved to.")
@click.option("--allow-gaps", is_flag=True, help="Go on without missing attempts or archives.")
@click.option("--redaction-policy", metavar="POLICY", help=verdicts.POLICY_HELP)
@verdicts.output_option
@options.store_option
def publish(
    names: tuple[str, ...],
    out: Path | None,
    check: Path | None,
    tenant: str | None,
    moved: tuple[Path, ...],
    allow_gaps: bool,
    redaction_policy: str | None,
    output: str,
    store: str | None,
) -> int:
    """Audit every attempt of a job and bundle them, or check a bundle.

    A job is named by its id or by one of its runs, or is given as trace files. Exits with 0 if
    the status is ok or a warning, 1 if it is a failure, and 2 if it cannot check.
    """
    from wakelog.audit import bundle, words
    from wakelog.audit.publishing import JobAudit, Terms
    from wakelog.audit.scanner import Scanner

    if check and (names or out or tenant or moved or allow_gaps or redaction_policy):
        raise click.UsageError("--check takes a bundle alone, which says how it was made")
    if not (check or (names and out)):
        raise click.UsageError("give a job and --out BUNDLE, or --check BUNDLE")
    if redaction_policy not in (None, *words.POLICIES):
        raise click.UsageError(f"--redaction-policy is {verdicts.POLICY_HELP}")
    with verdicts.unable_to_check(), ExitStack() as stack:
        settings = options.settings_here(store)
        if out is None:
            assert check is not None
            index, path = bundle.check_bundle(check, Scanner(settings)), check
        else:
            verdicts.prepare_outputs([out], map(Path, names), settings.store)
            job, programs = _job(
                names, tenant, store, _Archives(moved, may_be_missing=allow_gaps), stack
            )
            terms = Terms(redaction_policy or words.STRICTEST, allow_gaps, settings.project)
            audit = JobAudit(job, programs, terms, Scanner(settings))
            path = out
            if audit.diagnostics.status == "failed":
                index = audit.index([])
                terminal.tell(f"{out} was not written, because the audit failed")
            else:
                with replaced_when_complete(out) as file:
                    index = bundle.write_bundle(audit, file)
        facts = list(_facts(index, path))
    verdicts.show(output, indented(index), facts, index["diagnostics"])
    return 1 if index["status"] == "failed" else 0


class _Archives(NamedTuple):
    moved: tuple[Path, ...]
    may_be_missing: bool

    def paths(self, journal: Journal) -> list[Path]:
        """Return the paths of all the journal's archives, since any archive may hold an attempt."""
        known = known_archives(journal)[::-1]
        missing = [path for path in known if not path.is_file()]
        if len(missing) > len(self.moved) and not self.may_be_missing:
            advice = "give its place with --archive, or pass --allow-gaps"
            raise NotFound(f"the archive {missing[0]} is gone; {advice}", "ArchiveMissing")
        return [*filter(Path.is_file, known), *self.moved]


def _job(
    names: tuple[str, ...],
    tenant: str | None,
    store: str | None,
    places: _Archives,
    stack: ExitStack,
) -> tuple[Job, dict[str, Any]]:
    """Return the job, and whichever descriptors of its programs are available."""
    from wakelog.audit import jobs

    if len(names) == 1 and not (options.is_file(names[0]) or names[0].endswith(".json")):
        journal = stack.enter_context(open_journal(store))
        archives = [stack.enter_context(open_journal(path)) for path in places.paths(journal)]
        return _job_in(journal, archives, names[0], tenant)
    for name in names:
        if not options.is_file(name):
            raise NotFound(f"there is no file {name}", "TraceMissing")
    runs = jobs.survey_documents(_checked_file(name, stack) for name in names)
    job = jobs.gather(runs, jobs.job_of(runs).job_id, tenant)
    included = {run.trace.run_id for run in job.runs}
    for run_id in (run.trace.run_id for run in runs if run.trace.run_id not in included):
        problem = "is neither an attempt of the job nor a finding about one of its effects"
        raise NotFound(f"run {run_id} {problem}", "JobAmbiguous")
    return job, {}


def _checked_file(name: str, stack: ExitStack) -> Document:
    """Open a trace file and read it through at once, so that a fault names this file alone."""
    with ExitStack() as opening:
        document = opening.enter_context(open_trace_file(name))
        deque(document.groups(), maxlen=0)
        stack.callback(opening.pop_all().close)
    return document


def _job_in(
    journal: Journal, archives: Sequence[Journal], name: str, tenant: str | None
) -> tuple[Job, dict[str, Any]]:
    from wakelog.audit import jobs

    runs = jobs.survey_journals([journal, *archives])
    if not any(envelope.job_id == name for run in runs for envelope in run.envelopes):
        try:
            run_id = journal.find(name)
        except NotFound as error:
            if error.code == NotFound.code:
                raise NotFound(f"the journal has no job or run {name}", "JobNotFound") from None
            raise
        envelope = jobs.job_of(run for run in runs if run.trace.run_id == run_id)
        name, tenant = envelope.job_id, tenant or envelope.tenant
    job = jobs.gather(runs, name, tenant)
    headers = (segment.header for run in job.runs for segment in run.trace.segments)
    digests = dict.fromkeys(header["run"]["air_digest"] for header in headers)
    return job, {digest: found for digest in digests if (found := journal.program(digest))}


def _facts(index: JsonObject, path: Path) -> Iterator[tuple[str, object]]:
    yield "Status", index["status"]
    yield "Job", index["job_id"]
    for run in index["runs"]:
        label = f"Attempt {run['attempt']}" if run["attempt"] is not None else run["role"].title()
        yield label, f"{run['run_id']} {run['state']}, {counted(run['event_count'], 'event')}"
    if index["files"] and path.is_file():
        with path.open("rb") as file:
            yield "Bundle", f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
