"""The filters as flags, for every command that takes them."""

import functools
from collections.abc import Callable
from typing import Any

import click

_REPEATABLE = {
    "name": ("TEXT", "A part of the name of the run, or of a block in it."),
    "state": ("STATE", "Such as failed, paused or interrupted."),
    "tenant": ("T", "By its original value, even if a policy hid it."),
    "user": ("U", "Likewise."),
    "session": ("S", "Likewise."),
    "where": ("KEY=VALUE", "A top-level scalar of the metadata. Each must match."),
    "tool": ("NAME", "A tool that was called."),
    "model": ("NAME", "A model that was called."),
    "error": ("CLASS", "An exception's class, a refusal's code, or * for any."),
    "run": ("ID", "A whole run id."),
}
_TIMES = {
    "since": "An instant, a date (00:00 UTC), or an age such as 7d.",
    "until": "Likewise. The moment itself is left out.",
}


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add a flag for each filter. The command gets those that were given as `filters`."""

    @functools.wraps(command)
    def gathering(*arguments: Any, **options: Any) -> None:
        values = {name: options.pop(name) for name in (*_TIMES, *_REPEATABLE)}
        filters = {name: value for name, value in values.items() if value not in (None, ())}
        command(*arguments, filters=filters, **options)

    for name, (metavar, text) in reversed(_REPEATABLE.items()):
        click.option(f"--{name}", multiple=True, metavar=metavar, help=text)(gathering)
    for name, text in reversed(_TIMES.items()):
        click.option(f"--{name}", metavar="WHEN", help=text)(gathering)
    return gathering
