"""Settings: arguments first, then `WAKELOG_*` variables, then `[tool.wakelog]`."""

import functools
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import msgspec

from wakelog.base.converting import converted
from wakelog.base.environment import raw_variables
from wakelog.base.errors import SettingsError
from wakelog.base.interrupts import raise_if_interrupt
from wakelog.config import project
from wakelog.journal.store import Store
from wakelog.views.prices import Price

type DetailLevel = Literal["full", "calls"]

_PREFIX = "WAKELOG_"
_MAX_FILE_BYTES = 1024 * 1024
_PLUGIN_LOCATION = re.compile(r"memory|[\w.]+:[A-Za-z_][\w.]*|[\w.:+-]+://.*", re.DOTALL)
# A connection string of libpq is made of `keyword=value` pairs. These are the usual first keywords.
CONNECTION_STRING = re.compile(
    r"\s*(host|hostaddr|port|dbname|user|password|passfile|service|options|ssl\w+|connect_timeout"
    r"|application_name|target_session_attrs|channel_binding|client_encoding|keepalives\w*)\s*="
)
# A path that matches this is a mistyped address, and may hold a password.
_MISTYPED_ADDRESS = re.compile(r"://|(?i:(password|\bpwd)\s*=|\bpostgres(ql)?:)|^[^/]*:[^/]*@")
_LISTS = ("filters", "policies", "observers")
# These variables are not settings. Wakelog reads some of them elsewhere, and Kubernetes sets the
# others in every pod beside a service named "wakelog".
_OTHER_VARIABLES = (
    "WAKELOG_DISABLED",
    "WAKELOG_RERUN",
    "WAKELOG_TOKEN",
    "WAKELOG_PORT",
    "WAKELOG_SERVICE_",
)


class Options(TypedDict, total=False):
    """The settings as keyword arguments. None leaves a setting to the environment or the file."""

    project: str | os.PathLike[str] | None
    store: str | os.PathLike[str] | Store | None
    pure_function_detail: DetailLevel | None
    filters: Sequence[object] | None
    policies: Sequence[object] | None
    observers: Sequence[object] | None
    plugins: Mapping[str, Mapping[str, Any]] | None
    pseudonym_key: str | None
    quota_bytes: int | None
    prices: Mapping[str, Mapping[str, Any]] | None
    index: str | os.PathLike[str] | None
    capture_errors: bool | None


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    project: Path
    store: Any  # A Path, a location for a store plugin, or a Store.
    pure_function_detail: DetailLevel = "full"
    filters: tuple[Any, ...] = ()
    policies: tuple[Any, ...] = ()
    observers: tuple[Any, ...] = ()
    plugins: dict[str, dict[str, Any]] = {}
    pseudonym_key: Annotated[str, msgspec.Meta(min_length=16)] | None = None
    quota_bytes: Annotated[int, msgspec.Meta(gt=0)] = 512 * 1024 * 1024
    prices: dict[str, Price] = {}
    index: Any = None  # The Path of the index's file, if that is not in its usual place.
    capture_errors: bool = False

    def __repr__(self) -> str:  # The key, a URL or a plugin's table may hold a secret.
        return f"Settings(project={self.project!r}, ...)"


def resolve(options: Mapping[str, Any]) -> Settings:
    arguments = _known(options, "the arguments")
    environment = _known(_from_variables(), "the environment (WAKELOG_*)")
    folder = arguments.get("project") or environment.get("project")
    root = Path(folder).resolve() if folder else project.default_root()
    if not root.is_dir():
        raise SettingsError(f"the project folder {root} does not exist")
    file = _known(_from_file(root / "pyproject.toml"), f"[tool.wakelog] of {root}/pyproject.toml")
    if "project" in file:
        raise SettingsError("[tool.wakelog] cannot set 'project': that file's folder is the root")
    values: dict[str, Any] = {"store": root / ".wakelog" / "traces.sqlite"}
    for layer, base in ((file, root), (environment, Path()), (arguments, Path())):
        values |= layer | merged(values, layer)
        if "store" in layer:
            values["store"] = store_location(layer["store"], base)
        if "index" in layer:
            values["index"] = _index_location(layer["index"], base)
    return converted(values | {"project": root}, Settings, "setting", strict=False)


def merged(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `policies`, `plugins` and `prices` of two layers of settings, combined.

    Adding a policy, or settings for one plugin, must not turn the project's policies off.
    """
    both: dict[str, Any] = {}
    if all(isinstance(each.get("policies"), list | tuple) for each in (lower, upper)):
        both["policies"] = [*lower["policies"], *upper["policies"]]
    for table in ("plugins", "prices"):
        if all(isinstance(each.get(table), Mapping) for each in (lower, upper)):
            both[table] = {**lower[table], **upper[table]}
    return both


def variables() -> dict[str, str]:
    """Return the environment variables that hold settings."""
    return dict(_variables_among(tuple(raw_variables().items())))


@functools.lru_cache(maxsize=1)
def _variables_among(pairs: tuple[tuple[bytes, bytes], ...]) -> list[tuple[str, str]]:
    """Each run asks, and the environment seldom changes."""
    texts = ((os.fsdecode(name), os.fsdecode(value)) for name, value in pairs)
    return [
        (name, value)
        for name, value in texts
        if name.startswith(_PREFIX) and not name.startswith(_OTHER_VARIABLES)
    ]


def recording_is_off() -> bool:
    return os.environ.get("WAKELOG_DISABLED", "").lower() in ("1", "true", "yes")


def _from_variables() -> dict[str, Any]:
    values: dict[str, Any] = {
        name.removeprefix(_PREFIX).lower(): value for name, value in variables().items() if value
    }
    values.pop("policy", None)  # No argument can set the pin: see `config.pinning`.
    for name in values.keys() & _LISTS:
        values[name] = values[name].replace(",", " ").split()
    return values


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) <= _MAX_FILE_BYTES:
            return tomllib.loads(data.decode("utf-8-sig"))
        problem = "it is larger than 1 MiB"
    except OSError as error:
        raise_if_interrupt(error)
        problem = str(error.strerror)
    except UnicodeDecodeError:
        problem = "it is not UTF-8"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        raise_if_interrupt(error)
        problem = str(error)
    raise SettingsError(f"cannot read {path}: {problem}")


def _from_file(path: Path) -> Mapping[str, Any]:
    table: Any = read_toml(path) if path.is_file() else {}
    for name in ("tool", "wakelog"):
        if not isinstance(table := table.get(name, {}), dict):
            raise SettingsError(f"cannot read {path}: `{name}` is not a table")
    return dict(table)


def _known(values: Mapping[str, Any], where: str) -> dict[str, Any]:
    names = Settings.__struct_fields__
    for name in values:
        if name not in names:
            raise SettingsError(f"unknown setting '{name}' in {where}; known: {', '.join(names)}")
    return {name: value for name, value in values.items() if value is not None}


def _index_location(value: Any, base: Path) -> Path:
    """A damaged index is deleted, so its name must be one that no other file has by mistake."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).endswith("-index"):
        raise SettingsError("setting 'index' must be a path that ends in -index")
    return (base / Path(value).expanduser()).resolve()


def store_location(value: Any, base: Path) -> Any:
    """Check the setting `store`, and return it with any path made absolute.

    A path is resolved now, so that a later change of directory cannot move the journal.
    """
    if isinstance(value, str) and (
        _PLUGIN_LOCATION.fullmatch(value) or CONNECTION_STRING.match(value)
    ):
        return value
    if value == ":memory:":
        raise SettingsError("setting 'store' is wrong: the store in memory is named 'memory'")
    if isinstance(value, str | os.PathLike):
        if _MISTYPED_ADDRESS.search(os.fspath(value)):
            problem = "it looks like a database's address, and so is not taken for a file"
            advice = "write postgresql://USER@HOST/NAME or host=HOST dbname=NAME, as plain text"
            raise SettingsError(f"setting 'store' is wrong: {problem}; {advice}")
        return (base / Path(value).expanduser()).resolve()
    if not isinstance(value, Store):
        raise SettingsError("setting 'store' must be a path, a URL, 'memory' or a Store")
    return value
