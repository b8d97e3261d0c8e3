"""Work that has no open run: it has outlived its run, or never had one.

Such work gets a run of its own, in which the labels and the budgets that it had still hold.
"""

from collections.abc import Generator

from msgspec.structs import replace

from wakelog.bus.barrier import Wait
from wakelog.bus.errands import errand
from wakelog.format import trace
from wakelog.format.payloads import RunStarted
from wakelog.runtime import children, labels, limits, runs
from wakelog.runtime.blocks import BlockCall
from wakelog.runtime.calls import Call
from wakelog.runtime.defaults import default_recorder
from wakelog.runtime.recorder import busy_recorders
from wakelog.runtime.terms import Terms


def run_for_call(target_ref: str, parent: Call | None) -> Generator[Wait, None, BlockCall]:
    """Draft the run of one gated call. `parent` is in an ended run, or in the parent process's."""
    is_forked = parent is not None and parent.run.buffer.is_from_parent_process
    if parent and not is_forked:
        parent.run.buffer.raise_if_failed()
        if limits.is_stopped(parent):
            limits.check_limits(parent, target_ref)
    sender = children.parent if is_forked or not parent else None
    if sender:
        sender.refuse_if_counted(target_ref)
    busy = busy_recorders()

    def look_up() -> runs.Opening:
        if parent:
            return runs.look_up(parent.run.recorder)
        # A call that lost its context most likely belongs with the only recorder that is busy.
        return runs.look_up(busy[0] if len(busy) == 1 else default_recorder({}))

    opening = yield from errand(look_up)
    origin = RunStarted(detached=bool(busy))
    terms = sender.terms(_terms_of(parent)) if sender else _terms_of(parent)
    root = runs.drafted(opening, trace.short_name(target_ref), terms, origin)
    if parent and not is_forked:
        _inherit(root, parent)
    return root


def run_for_outcome(call: Call) -> BlockCall:
    """Draft the run that holds the outcome of a call whose own trace has been closed."""
    origin = RunStarted(detached=True, outlived_run_id=call.run.id)
    return _following(call, trace.short_name(call.target.ref), _terms_of(call), origin)


def run_for_rest(call: Call) -> BlockCall:
    """Draft the run in which a model's call goes on, still charged to the budgets that it had."""
    _inherit(root := run_for_outcome(call), call)
    root.run.recorder.adopt(root.run)
    return root


def run_for_block(block: BlockCall, name: str | None, terms: Terms) -> BlockCall:
    """Draft the run in which a nested block goes on, once the run around it has ended."""
    terms = replace(_terms_of(block), metadata=terms.metadata, answers=block.run.answers)
    root = _following(block, name, terms, RunStarted(continues_run_id=block.run.id))
    _inherit(root, block)
    root.take_over(block)
    return root


def _following(call: Call, name: str | None, terms: Terms, origin: RunStarted) -> BlockCall:
    return runs.drafted(runs.Opening(call.run.recorder, call.run.keys), name, terms, origin)


def _terms_of(call: Call | None) -> Terms:
    return Terms(**{name: getattr(call.inherited, name) for name in labels.NAMES} if call else {})


def _inherit(root: BlockCall, call: Call) -> None:
    root.inherited = call.inherited
    root.run.lock = call.run.lock  # Budgets are charged under it, and these runs share budgets.
