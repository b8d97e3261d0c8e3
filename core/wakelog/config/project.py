"""The user's project: its root folder, and which files belong to it."""

import functools
import os
import site
import sys
from pathlib import Path

_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})


def find_root(folder: Path) -> Path:
    """Return the nearest folder at or above `folder` with a `pyproject.toml`, else `folder`."""
    folder = folder.resolve()
    holders = (each for each in (folder, *folder.parents) if (each / "pyproject.toml").is_file())
    return next(holders, folder)


def main_file() -> Path | None:
    """Return the file that Python was started with, or None for an installed tool or a prompt."""
    name = getattr(sys.modules.get("__main__"), "__file__", None)
    file = own_file(name) if name else None
    is_installed_tool = file is not None and file.parent.name == "bin" and not file.suffix
    return None if is_installed_tool else file


def default_root() -> Path:
    """Return the project's root, searching upwards from the script's folder.

    After `python -m` or an installed tool, the search starts from the working directory.
    """
    file = main_file()
    is_script = file is not None and getattr(sys.modules["__main__"], "__spec__", None) is None
    return find_root(file.parent if file and is_script else Path.cwd())


def relative_source(filename: str, root: Path) -> str | None:
    """Return a project file's path relative to `root`, or None for any other code."""
    file = own_file(filename)
    return file.relative_to(root).as_posix() if file and file.is_relative_to(root) else None


@functools.lru_cache(maxsize=4096)
def own_file(filename: str) -> Path | None:
    """Return the file's real path, or None if it belongs to Python or to an installed package."""
    if filename.startswith("<") or not _INSTALL_FOLDERS.isdisjoint(filename.split(os.sep)):  # noqa: PTH206
        return None
    real = os.path.realpath(filename)
    return None if real.startswith(_python_folders()) else Path(real)


@functools.cache
def _python_folders() -> tuple[str, ...]:
    # sysconfig knows these too, but stays broken if a signal interrupts its first use.
    folders = (
        Path(os.__file__).parent,
        Path(sys.prefix, "bin"),
        *map(Path, site.getsitepackages()),
    )
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)
