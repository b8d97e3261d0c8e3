"""Who is alive. A store locks one byte of the database, and the system frees the lock at its death.

So there is no lock file that a cleaner could sweep, and no moment at which a living store reads as
dead. On Linux a mapping holds the lock in place of a descriptor, since a mapping can be kept from
forked children. Elsewhere a child inherits the lock, so the owner's process must also exist.
"""

import fcntl
import mmap
import os
import re
from pathlib import Path

from wakelog.plugin import raise_if_interrupt
from wakelog_plugins.stores.sqlite import library, locks
from wakelog_plugins.stores.sqlite.files import Descriptors

_PROCESS_BITS = 22  # The low bits of an owner's number are its process id.
_TOKEN, _TOKEN_OF_FORMAT_1 = re.compile("[0-9a-f]{1,15}"), re.compile("[0-9a-f]{32}")
_DO_NOT_FORK: int | None = getattr(mmap, "MADV_DONTFORK", None)


class Owner:
    """One store's claim to be alive. Its `token` counts as alive from `claim` until `release`."""

    def __init__(self) -> None:
        self._process = os.getpid()
        random_bits = int.from_bytes(os.urandom(8)) >> (64 - locks.NUMBER_BITS + _PROCESS_BITS)
        self.number = random_bits << _PROCESS_BITS | self._process
        self.token = f"{self.number:x}"
        self.gate_request = locks.request(locks.EXCLUSIVE, (locks.GATE, self.number))
        self.is_claimed = False
        self._descriptors = Descriptors()
        self._mapping: mmap.mmap | None = None

    def claim(self, path: str, witness: int) -> None:
        """`witness` is another descriptor of the database, through which the lock must show."""
        self.release()
        if _DO_NOT_FORK is not None:
            mapping = mmap.mmap(self._locked(path), 1, prot=mmap.PROT_READ, trackfd=False)
            library.never_collect(mapping)  # In a child, something else may lie at its address.
            self._mapping = mapping
            mapping.madvise(_DO_NOT_FORK)
            self._descriptors.close()
        if not locks.held_by_another(witness, _byte_of(self.number)):
            self._locked(path)  # On this system, a mapping does not keep its file open.
        self.is_claimed = True

    def release(self) -> None:
        """In a forked child, this drops only the child's share in the parent's lock."""
        self.is_claimed = False
        if self._process == os.getpid():
            for descriptor in self._descriptors:
                locks.take(descriptor, locks.request(locks.FREE, locks.EVERYTHING))
            if (mapping := self._mapping) is not None:
                mapping.close()
                self._mapping = None
                library.collect_again(mapping)
        self._descriptors.close()

    def _locked(self, path: str) -> int:
        descriptor = self._descriptors.open(path)
        locks.take(descriptor, locks.request(locks.SHARED, _byte_of(self.number)))
        return descriptor


def is_alive(token: str, journal: Path, descriptor: int) -> bool:
    if _TOKEN.fullmatch(token):
        return number_is_alive(int(token, 16), descriptor)
    is_of_format_1 = _TOKEN_OF_FORMAT_1.fullmatch(token) is not None
    return is_of_format_1 and _is_locked(f"{journal}-owners/{token}.lock")


def number_is_alive(number: int, descriptor: int) -> bool:
    if not locks.held_by_another(descriptor, _byte_of(number)):
        return False
    return _DO_NOT_FORK is not None or _process_exists(number % (1 << _PROCESS_BITS))


def _byte_of(number: int) -> locks.Span:
    return locks.OWNERS + number, 1


def _process_exists(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (ProcessLookupError, PermissionError) as error:
        raise_if_interrupt(error)
        return isinstance(error, PermissionError)
    return True


def _is_locked(path: str) -> bool:
    """A writer of release 0.1.0 locks a file of its own, and may still be inside an effect."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        finally:
            os.close(descriptor)
    except (BlockingIOError, FileNotFoundError) as error:
        raise_if_interrupt(error)
        return isinstance(error, BlockingIOError)
    return False
