"""`wakelog erase`"""

import getpass
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from wakelog.base.text import counted, printable
from wakelog.cli import options, terminal
from wakelog.cli.filtering import filter_options
from wakelog.config import pinning
from wakelog.pipeline import erasure
from wakelog.pipeline.erasure import ErasureReport
from wakelog.pipeline.opening import open_journal, open_to_write
from wakelog.query.index import place_for
from wakelog.redaction.scrubber import Scrubber

_IDS_SHOWN = 10
_WHY_LEFT = {
    "live": "left {}, still live; erase by id afterwards",
    "effect_in_doubt": "left {} with an effect in doubt; see `wakelog effects`, then erase again",
    "handed_off": "left {} to which these handed off work; name those too, if they should go",
}


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@filter_options
@click.option("--content-only", is_flag=True, help="Only prompts, answers and error messages.")
@click.option("--archives", is_flag=True, help="In the journal's archives too.")
@click.option(
    "--missing-archive",
    "missing",
    type=click.Path(path_type=Path),
    multiple=True,
    help="An archive that you know to be gone, so that its absence is no failure.",
)
@click.option("--apply", is_flag=True, help="Erase. This cannot be undone.")
@click.option("--by", default=getpass.getuser, help="Who erases. Default: your user name.")
@click.option("--reason", help="Such as a ticket's number. It is kept, so name no one.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, with every id.")
@options.store_option
def erase(as_json: bool, store: str | None, missing: Sequence[Path], **asked: Any) -> None:
    """Erase runs for good, by their ids or by filters. Without --apply, only say what would go.

    With --apply, the exit status is 1 if something that was asked for may be left.
    """
    request, settings = erasure.Request(**asked), options.settings_here(store)
    scrubber = Scrubber(pinning.load_policies(settings)[0])
    with (
        (open_to_write if request.apply else open_journal)(store) as journal,
        terminal.indexing(journal),
        terminal.progress("Erasing") as progress,
    ):
        report = erasure.erase(journal, settings, scrubber, request, progress)
    if as_json:
        terminal.print_json(report)
    else:
        lines = [*_what_goes(report), *_what_stays(report)]
        if not report.applied and (report.runs or report.erased_in_archives):
            lines.append("nothing was changed; add --apply to erase")
        elif report.runs and isinstance(place_for(settings.store), str):
            lines.append("PostgreSQL keeps the bytes until VACUUM FULL, and in its WAL and backups")
        terminal.print_lines(map(printable, lines))
    if report.applied and _is_incomplete(report, missing):
        terminal.tell("the erasure is incomplete; its report names what is left")
        sys.exit(1)


def _is_incomplete(report: ErasureReport, missing: Sequence[Path]) -> bool:
    """A job that was handed off was not asked for, and a cursor's destination is not ours."""
    excused = {path.resolve() for path in missing if not path.exists()}
    return bool(
        set(report.left.values()) - {"handed_off"}
        or report.left_in_archives
        or {Path(path).resolve() for path in report.unsearched_archives} - excused
    )


def _what_goes(report: ErasureReport) -> Iterator[str]:
    verb = "erased" if report.applied else "would erase"
    verb += " the content of" if report.content_only else ""
    if report.finished_earlier:
        earlier = counted(report.finished_earlier, "erasure")
        yield f"cleared up after {earlier} that had been cut short"
    yield from _listing(f"{verb} {_counted(report.runs)}", report.runs)
    for run_ids, remark in (
        (report.followers, "came from the others, as a finding, a rerun or later work"),
        (report.shared, "also held blocks of other users or tenants"),
        (report.paused, "waited for a person, and can then never be resumed"),
    ):
        if run_ids:
            yield from _listing(f"{len(run_ids):,} of them {remark}", run_ids)
    for path, run_ids in report.erased_in_archives.items():
        yield from _listing(f"{verb} {_counted(run_ids)} in the archive {path}", run_ids)


def _what_stays(report: ErasureReport) -> Iterator[str]:
    for why, line in _WHY_LEFT.items():
        if run_ids := [run_id for run_id in report.left if report.left[run_id] == why]:
            yield from _listing(line.format(_counted(run_ids)), run_ids)
    for path, run_ids in report.left_in_archives.items():
        advice = "; erase by these ids, with --archives" if report.applied else "; add --archives"
        yield from _listing(f"the archive {path} still holds {_counted(run_ids)}{advice}", run_ids)
    for path, why in report.unsearched_archives.items():
        yield f"the archive {path} was not searched: {why}"
    for name, count in report.delivered.items():
        yield f"the cursor {name} has passed on {count:,} of them; its destination keeps its copy"
    for name, count in report.undelivered.items():
        yield f"the cursor {name} has not delivered {count:,} of them, and is not waited for"


def _counted(run_ids: Collection[str]) -> str:
    return counted(len(run_ids), "run")


def _listing(heading: str, run_ids: Sequence[str]) -> Iterator[str]:
    yield heading
    yield from (f"  {run_id}" for run_id in run_ids[:_IDS_SHOWN])
    if len(run_ids) > _IDS_SHOWN:
        yield f"  and {len(run_ids) - _IDS_SHOWN:,} more, which --json lists"
