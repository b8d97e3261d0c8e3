"""Runs an exporter plugin."""

from typing import BinaryIO

from wakelog.bus.drafts import recording_suspended
from wakelog.errors import PluginError, WakelogError
from wakelog.plugin import loading
from wakelog.reading.trace import Trace
from wakelog.settings import Settings


class Exporter:
    def __init__(self, name: str, settings: Settings) -> None:
        self._plugin = loading.load("exporters", name, settings)

    def write(self, trace: Trace, out: BinaryIO) -> None:
        try:
            with recording_suspended():
                self._plugin.hooks.wakelog_export(trace=trace, out=out)
        except (WakelogError, OSError):
            raise
        except Exception as error:
            problem = f"exporter '{self._plugin.name}' raised {type(error).__name__}"
            raise PluginError(problem, "ExportFailed") from error
