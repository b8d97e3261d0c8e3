"""Keeps signal handlers out of work that is done once, such as an import.

Python's importer and its compiler of patterns absorb an `OSError` or a `ValueError`, even if a
handler raised it. `import wakelog` loads this module, so it uses only built-in ones.
"""

import _imp
import _thread
import gc
import sys
lazy from collections.abc import Callable
lazy from types import FrameType


def sheltered[**P, T](function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` in a thread that gets no signals, and wait for it.

    An interrupt is raised once the work is done, or at once if a second one comes. A caller that
    is importing a module does the work itself, since the work may need that module's lock.
    """
    is_main = _thread.get_ident() == _thread._get_main_thread_ident()  # type: ignore[attr-defined]
    if not is_main or _imp.lock_held() or _is_importing(sys._getframe()):
        return function(*args, **kwargs)
    results: list[T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(function(*args, **kwargs))
        except BaseException as error:
            errors.append(error)

    thread, was_collecting = _thread._ThreadHandle(), gc.isenabled()
    try:
        gc.disable()  # A finalizer in that thread might wait for a lock that the caller holds.
        _thread.start_joinable_thread(work, thread, daemon=True)
        thread.join()
    except RuntimeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # A handler has raised it.
            raise
        work()  # The interpreter is shutting down, or has too many threads.
    finally:
        try:
            if thread.ident:
                thread.join()
        finally:
            if was_collecting:
                gc.enable()
    if errors:
        raise errors.pop()
    return results[0]


def _is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") != "importlib._bootstrap":
        frame = frame.f_back
    return frame is not None
