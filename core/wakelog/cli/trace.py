"""`wakelog trace`: references, pages, archives, verification and seals."""

import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import msgspec

from wakelog.base.errors import InvalidReference
from wakelog.base.text import counted, printable
from wakelog.cli import options, terminal
from wakelog.config import settings
from wakelog.format.trace import State
from wakelog.journal import archiving, pages, tombstones, verification
from wakelog.journal.reader import Journal
from wakelog.journal.store import Store
from wakelog.pipeline.opening import open_journal
lazy from wakelog.journal import seals
lazy from wakelog.query.filters import age_seconds

_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def trace() -> None:
    """Read pages of a run, and archive, verify or seal the journal."""


@trace.command()
@options.trace_argument
@options.segment_option
@options.store_option
def reference(trace_name: str, segment: int | None, store: str | None) -> None:
    """Print the reference of a segment that has ended; the latest by default."""
    if options.is_file(trace_name):
        raise click.UsageError("a reference points into a journal; import the file first")
    with open_journal(store) as journal:
        terminal.print_json(journal.reference(journal.find(trace_name), segment))


@trace.command()
@click.option("--reference-json", required=True, metavar="JSON", help="The whole reference.")
@click.option("--after", type=int, metavar="N", help="The `next` of the page before.")
@click.option("--limit", type=click.IntRange(1, pages.MAX_PAGE_EVENTS), default=100, metavar="N")
@options.store_option
def read(reference_json: str, after: int | None, limit: int, store: str | None) -> None:
    """Print one page of a segment's events."""
    text = reference_json.encode(errors="replace")
    if len(text) > pages.MAX_REFERENCE_BYTES:
        raise InvalidReference(f"a reference has at most {pages.MAX_REFERENCE_BYTES:,} bytes")
    try:
        wanted = json.loads(text)
    except ValueError, RecursionError:
        raise InvalidReference("--reference-json is not JSON") from None
    with open_journal(store) as journal:
        terminal.print_json(journal.page(wanted, after, limit))


def _age(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (seconds := age_seconds(text)) is None:
        raise click.BadParameter("give a number and a unit (s, m, h, d or w), such as 30d")
    return seconds


@trace.command()
@click.option("--destination", type=options.OUTPUT_FILE, help="A new file for the archive.")
@click.option("--apply", is_flag=True, help="Write the archive, then release its runs.")
@click.option(
    "--state",
    "states",
    type=click.Choice(["paused", "failed", "interrupted", "cancelled", "stopped"]),
    multiple=True,
    help="Also take runs in this state. Needs --older-than. Repeatable.",
)
@click.option("--older-than", callback=_age, metavar="AGE", help="Such as 30d or 12h.")
@options.store_option
def archive(
    destination: Path | None,
    apply: bool,
    states: tuple[State, ...],
    older_than: float | None,
    store: str | None,
) -> None:
    """Move succeeded runs to an archive. Without --apply, only say how much would go."""
    if apply and destination is None:
        raise click.UsageError("--apply needs --destination")
    if states and older_than is None:
        raise click.UsageError("--state needs --older-than")
    options.check_output(destination, options.settings_here(store).store)
    with options.writable_journal(store) if apply else open_journal(store) as journal:
        selection = archiving.select(journal, states, older_than)
        if selection.held_by_cursors:
            held = counted(selection.held_by_cursors, "run")
            terminal.tell(
                f"{held} must stay until every cursor has caught up; see `wakelog cursors`"
            )
        if selection.held_by_doubt:
            held = counted(selection.held_by_doubt, "run")
            terminal.tell(f"{held} must stay while an effect is in doubt; see `wakelog effects`")
        if destination is None or not apply:
            return terminal.print_json(archiving.preview(journal, selection.runs))
        with terminal.progress("Archiving") as progress:
            reply = archiving.archive(
                journal, selection.runs, destination, _open_new_archive, progress
            )
    return terminal.print_json(reply)


def _open_new_archive(path: Path) -> Store:
    from wakelog.config import loading

    return loading.open_store(settings.resolve({"store": path}), read_only=False)


@trace.command()
@click.option("--seal", "seal_file", type=_EXISTING_FILE, help="Also find what was removed.")
@click.option(
    "--public-key", metavar="HEX", help="The seal's signer. Default: a key that has sealed here."
)
@click.option(
    "--archive", "archives", type=_EXISTING_FILE, multiple=True, help="One that was moved."
)
@options.store_option
def verify(
    seal_file: Path | None, public_key: str | None, archives: tuple[Path, ...], store: str | None
) -> None:
    """Recompute every digest, and list erasures. Exits with 1 at the first bad run."""
    if seal_file is None and (public_key or archives):
        raise click.UsageError("--public-key and --archive need --seal")
    with open_journal(store) as journal:
        verified = _verified(journal)
        runs, events = counted(verified.run_count, "run"), counted(verified.event_count, "event")
        counts = f"{runs} and {events} are unchanged"
        if seal_file is None:
            lines = [counts, "completeness is unproven: only --seal shows that nothing was removed"]
            lines += _erasures_of(journal)
        else:
            lines = [counts, *_check_seal(journal, seal_file, public_key, archives)]
    terminal.print_lines(lines)


def _check_seal(
    journal: Journal, file: Path, public_key: str | None, archives: tuple[Path, ...]
) -> list[str]:
    seal = seals.read(file, public_key)
    if public_key is None and not _is_ours(seal.public_key):
        problem = f"{file} was signed with a key that has made no seal here, so anyone could have"
        advice = "give --public-key, as `trace seal` printed it, and never from the seal itself"
        raise seals.InvalidSeal(f"{problem}; {advice}", "TraceSealSignerUnknown")
    paths = [path for path in (*archiving.known_archives(journal), *archives) if path.is_file()]
    with ExitStack() as stack:
        opened = [stack.enter_context(open_journal(path)) for path in paths]
        found = seals.check(seal, journal, opened)
        erasures = [*_erasures_of(journal, seal.erasures)]
        for path, holder in dict(zip(paths, opened, strict=True)).items():
            erasures += _erasures_of(holder, place=f" in {path}")
    erased = f", {found.erased_count:,} erased" if found.erased_count else ""
    verdict = "is accounted for" if erased else "is there"
    return [
        f"all that was sealed at {seal.sealed_at} {verdict}: "
        f"{counted(found.present_count, 'run')} in the journal, "
        f"{found.archived_count:,} in archives{erased}",
        f"signed by {seal.public_key}" + ("" if public_key else ", a key of yours"),
        *erasures,
    ]


def _default_key() -> Path:
    return Path(click.get_app_dir("wakelog")) / "seal-key.pem"


def _signers() -> Path:
    """This folder has an empty file, named by its public key, for each key that has sealed here."""
    return _default_key().with_name("signers")


def _is_ours(public_key: str) -> bool:
    if (_signers() / public_key).exists():
        return True
    return _default_key().exists() and seals.public_key_of(_default_key()) == public_key


def _erasures_of(
    journal: Journal, sealed: Collection[str] | None = None, place: str = ""
) -> Iterator[str]:
    """Yield a line for each erasure. Its tombstones say what it took, whatever it claims."""
    for account in tombstones.accounts(journal.store):
        erasure, count = account.erasure, len(account.tombstones)
        is_whole = any(each.heads for each in account.tombstones.values())
        what = f"{'' if is_whole or not count else 'the content of '}{counted(count, 'run')}{place}"
        remarks = [f"chosen by {', '.join(erasure.chosen_by)}"]
        remarks += [f"reason: {erasure.reason}"] if erasure.reason else []
        remarks += [] if account.is_finished else ["unfinished"]
        remarks += [] if sealed is None or account.id in sealed else ["since the seal"]
        yield printable(f"erasure {erasure.at}: {erasure.by} erased {what}; {'; '.join(remarks)}")


@trace.command()
@click.option("--out", type=options.OUTPUT_FILE, help="Default: stdout.")
@click.option(
    "--key",
    type=options.OUTPUT_FILE,
    help="An Ed25519 key in PEM form, created if absent. Default: in your configuration folder.",
)
@options.store_option
def seal(out: Path | None, key: Path | None, store: str | None) -> None:
    """Verify the journal and sign its heads. Keep the seal where its writers cannot reach."""
    options.check_output(out, options.settings_here(store).store)
    key = key or _default_key()
    if out is not None and out.resolve() == key.resolve():
        raise click.UsageError(f"{out} is the key itself; choose another file")
    with open_journal(store) as journal:
        # These are read first: an erasure that finishes later may take a run that is in the seal.
        erasures = tombstones.accounts(journal.store)
        verified = _verified(journal)
    new_seal = seals.make(verified.heads, key, erasures)
    with options.output_to(out) as file:
        file.write(msgspec.json.encode(new_seal) + b"\n")
    with suppress(OSError):  # Without this note, `verify` asks for the key.
        _signers().mkdir(0o700, parents=True, exist_ok=True)
        (_signers() / new_seal.public_key).touch()
    runs = counted(verified.run_count, "run")
    terminal.tell(f"sealed {runs} with the public key {new_seal.public_key}")


def _verified(journal: Journal) -> verification.Verified:
    with terminal.progress("Verifying") as progress:
        return verification.verify(journal, progress)
