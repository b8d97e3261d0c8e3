"""Seals: signed statements of a journal's heads. A seal kept elsewhere reveals removed events."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from wakelog.base.errors import StorageError, WakelogError
from wakelog.base.files import created_when_complete
from wakelog.format import jsontext
from wakelog.format.trace import timestamp
from wakelog.journal import tombstones
from wakelog.journal.reader import Journal
from wakelog.journal.tombstones import Account
from wakelog.journal.verification import Head, verify_run

try:
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519
except ImportError:
    raise WakelogError("seals need an extra: pip install 'wakelog[seal]'", "ExtraMissing") from None


class InvalidSeal(WakelogError):
    code = "TraceSealInvalid"


class Seal(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A signed list of heads, and of the digest of each erasure that had finished, by its id.

    The signature covers the canonical JSON of the other fields, so the file may be reformatted.
    """

    schema_version: Literal["wakelog-seal-v1"]
    sealed_at: str
    heads: list[Head]
    public_key: str
    erasures: dict[str, str] = {}
    signature: str = ""

    def statement(self) -> bytes:
        fields = msgspec.to_builtins(self)
        fields.pop("signature", None)
        return jsontext.canonical(fields)


@dataclass
class SealCheck:
    present_count: int = 0
    archived_count: int = 0
    erased_count: int = 0


def make(heads: list[Head], key_file: Path, erasures: Iterable[Account] = ()) -> Seal:
    key, public_key = _private_key(key_file), public_key_of(key_file)
    seal = Seal("wakelog-seal-v1", timestamp(time.time_ns() // 1_000_000), heads, public_key)
    seal.erasures = {each.id: each.digest for each in erasures if each.is_finished}
    seal.signature = key.sign(seal.statement()).hex()
    return seal


def public_key_of(key_file: Path) -> str:
    return _private_key(key_file).public_key().public_bytes_raw().hex()


def read(path: Path, public_key: str | None = None) -> Seal:
    """Read a seal and check its signature. If `public_key` is given, it must be the signer's."""
    try:
        seal = msgspec.json.decode(path.read_text("utf-8-sig"), type=Seal)
        signer = ed25519.Ed25519PublicKey.from_public_bytes(bytes.fromhex(seal.public_key))
        signer.verify(bytes.fromhex(seal.signature), seal.statement())
    except InvalidSignature:
        raise InvalidSeal(f"{path} was changed after it was signed") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise InvalidSeal(f"{path} is not a seal: {error}") from None
    if public_key is not None and public_key.strip().lower() != seal.public_key:
        raise InvalidSeal(f"{path} was signed with another key")
    return seal


def check(seal: Seal, journal: Journal, archives: Sequence[Journal]) -> SealCheck:
    """Check that each sealed head lies on a chain of the verified `journal`, or of an archive.

    A mere note that a run was archived proves nothing: whoever removes a run could write that note.
    A tombstone is such a note too, and so the caller must show every erasure to a person.
    """
    _check_erasures(seal, tombstones.accounts(journal.store))
    by_run: dict[str, list[Head]] = {}
    for head in seal.heads:
        by_run.setdefault(head.run_id, []).append(head)
    result = SealCheck()
    for run_id, heads in by_run.items():
        if _is_erased(journal, heads, seal):
            result.erased_count += 1
            continue
        if any(journal.store.segments(run_id)):
            _check_heads(journal, heads)
            result.present_count += 1
            continue
        # A run that was archived twice has its longest copy in the last archive.
        holders = [archive for archive in archives if any(archive.store.segments(run_id))]
        if not holders and any(_is_erased(archive, heads, seal) for archive in reversed(archives)):
            result.erased_count += 1
            continue
        if not holders:
            raise _broken(heads[0], "is in neither the journal nor an archive that can be read")
        verify_run(holders[-1], holders[-1].segments(run_id))
        _check_heads(holders[-1], heads)
        result.archived_count += 1
    return result


def _check_erasures(seal: Seal, accounts: Iterable[Account]) -> None:
    """A sealed erasure cannot be dropped, be put down to someone else, or gain a run."""
    digests = {each.id: each.digest for each in accounts}
    for erasure_id, digest in seal.erasures.items():
        if digests.get(erasure_id) != digest:
            problem = f"erasure {erasure_id} was sealed, and has been changed or removed"
            raise StorageError(problem, "TraceSealMismatch")


def _is_erased(holder: Journal, heads: Sequence[Head], seal: Seal) -> bool:
    """Return whether an erasure since the seal took this run, as it was sealed or after it grew."""
    store, run_id = holder.store, heads[0].run_id
    later = [t for t in tombstones.of_run(store, run_id) if t.erasure_id not in seal.erasures]
    if not (later := [tombstone for tombstone in later if tombstone.heads]):
        return False
    with suppress(StorageError):
        _check_heads(holder, heads)
        return False  # The erasure was cut short before it came to this run.

    def covers(ends: list[tuple[int, str]], head: Head) -> bool:
        end_index, digest = ends[head.number] if head.number < len(ends) else (0, "")
        sealed = head.end_index, head.digest[: tombstones.DIGEST_CHARACTERS]
        return end_index > head.end_index or (end_index, digest) == sealed

    if any(all(covers(tombstone.heads, head) for head in heads) for tombstone in later):
        return True
    raise _broken(heads[0], "was cut or rewritten before it was erased")


def _check_heads(journal: Journal, heads: Iterable[Head]) -> None:
    for head in heads:
        segments = (each.segment for each in journal.store.segments(head.run_id))
        segment = next((each for each in segments if each.number == head.number), None)
        row = next(journal.store.rows(segment, head.end_index - 1), None) if segment else None
        if row is None:
            raise _broken(head, "was sealed, and is gone")
        if (row.end_index, row.digest.hex()) != (head.end_index, head.digest):
            raise _broken(head, "differs from what was sealed: the chain was rewritten")


def _broken(head: Head, problem: str) -> StorageError:
    place = f"run {head.run_id}, segment {head.number}, index {head.end_index - 1}"
    return StorageError(f"{place} {problem}", "TraceSealMismatch")


def _private_key(path: Path) -> ed25519.Ed25519PrivateKey:
    if not os.path.lexists(path):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        pem = ed25519.Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        with created_when_complete(path) as draft:
            draft.write_bytes(pem)
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, ed25519.Ed25519PrivateKey):
        raise InvalidSeal(f"{path} is not an unencrypted Ed25519 key in PEM form")
    return key
