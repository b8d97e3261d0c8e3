"""What each kind of plugin needs. Each name is imported when it is first used.

The modules of this package hold tools for rarer jobs: `reading`, `patterns`, `delivery` and
`receiving`.
"""

# ruff: noqa: I001

# Every plugin
lazy from wakelog.config.hookspecs import Hooks as Hooks
lazy from wakelog.config.hookspecs import hookimpl as hookimpl
lazy from wakelog.format.jsontext import JsonObject as JsonObject
lazy from wakelog.base.converting import converted as converted
lazy from wakelog.base.interrupts import raise_if_interrupt as raise_if_interrupt
lazy from wakelog.base.shelter import sheltered as sheltered

# Stores
lazy from wakelog.journal.store import Batch as Batch
lazy from wakelog.journal.store import Claim as Claim
lazy from wakelog.journal.store import Receipt as Receipt
lazy from wakelog.journal.store import Row as Row
lazy from wakelog.journal.store import Segment as Segment
lazy from wakelog.journal.store import Store as Store
lazy from wakelog.journal.store import StoredSegment as StoredSegment
lazy from wakelog.journal.compression import compressed as compressed
lazy from wakelog.journal.compression import decompressed as decompressed
lazy from wakelog.base.forking import pause_around_forks as pause_around_forks
lazy from wakelog.base.forking import renew_after_forks as renew_after_forks
lazy from wakelog.base.forking import notice_fork as notice_fork
lazy from wakelog.base.files import created_when_complete as created_when_complete
lazy from wakelog.base.files import sync_file as sync_file
lazy from wakelog.base.files import sync_folder as sync_folder

# Filters
lazy from wakelog.config.hookspecs import Detail as Detail

# Policies
lazy from wakelog.redaction.markers import REDACTED as REDACTED
lazy from wakelog.redaction.markers import is_redacted as is_redacted
lazy from wakelog.redaction.markers import redacted as redacted

# Observers and commands
lazy from wakelog.base.suspension import recording_suspended as recording_suspended
lazy from wakelog.base.text import printable as printable

# Exporters
lazy from wakelog.format.documents import Document as Document
lazy from wakelog.format.documents import Trace as Trace
lazy from wakelog.views.calls import CallFold as CallFold
lazy from wakelog.views.calls import CallNode as CallNode
lazy from wakelog.format.jsontext import encode as encode

# Adapters
lazy from wakelog.adapters.tool_bridge import Gates as Gates
lazy from wakelog.adapters.tool_bridge import ToolFailed as ToolFailed
lazy from wakelog.adapters.tool_bridge import Tools as Tools
lazy from wakelog.adapters.tool_bridge import ToolWaits as ToolWaits
lazy from wakelog.adapters.tool_bridge import read_results as read_results
lazy from wakelog.adapters.tool_bridge import report_failure as report_failure
lazy from wakelog.adapters.tool_bridge import running_tenant as running_tenant
lazy from wakelog.adapters.model_bridge import ModelRequest as ModelRequest
lazy from wakelog.adapters.pauses import report_decision as report_decision
lazy from wakelog.adapters.invocation import Invocation as Invocation
lazy from wakelog.runtime.terms import RunOptions as RunOptions
lazy from wakelog.runtime.calls import running_target as running_target
lazy from wakelog.api.wrappers import isolated as isolated

# A type checker cannot read a computed `__all__`, and would take an assigned one for empty.
globals().update(__all__=[name for name in dir() if name[0].isalpha()])
