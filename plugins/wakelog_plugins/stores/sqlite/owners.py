"""Who is alive. Each recording store locks a file of its own, which the system frees at death."""

import fcntl
import os
import uuid
from contextlib import suppress
from pathlib import Path


class Owners:
    def __init__(self, journal: Path) -> None:
        self._folder = journal.with_name(f"{journal.name}-owners")
        self._descriptor: int | None = None
        self.own: str | None = None

    def claim(self) -> str:
        """This store's token, which counts as alive from now until `release`."""
        if self.own is None:
            self._folder.mkdir(0o700, exist_ok=True)
            for file in self._folder.glob("*.lock"):
                if not self.is_alive(file.stem):
                    file.unlink(missing_ok=True)
            token = uuid.uuid4().hex
            unlocked = self._folder / token  # Named only once locked, or it would be swept.
            self._descriptor = os.open(unlocked, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            unlocked.rename(self._file(token))
            self.own = token
        return self.own

    def is_alive(self, token: str | None) -> bool:
        if token is None:
            return False
        try:
            with self._file(token).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def release(self) -> None:
        if self.own is not None:
            with suppress(OSError):
                self._file(self.own).unlink()
        self.forget()

    def forget(self) -> None:
        """In a forked child: its copy of the lock must not keep the parent's runs alive."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self.own = None

    def _file(self, token: str) -> Path:
        return self._folder / f"{token}.lock"
