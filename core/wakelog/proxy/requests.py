"""The client's requests that await a response, and how each of them ends."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from wakelog.base.errors import Refusal, WakelogError
from wakelog.format.jsontext import JsonObject
from wakelog.proxy import results
from wakelog.proxy.calls import Gate, ProxiedCall
from wakelog.proxy.messages import Id, Outlet, line_of
from wakelog.proxy.tasks import Tasks

MAX_OPEN_CALLS = 1000
_OTHERS_REMEMBERED = 10_000
_ADMISSION_SECONDS = 30.0

# This takes a request's response, once. It takes None if there will be none.
type Reply = Callable[[bytes | None], None]


@dataclass(slots=True)
class _OpenCall:
    id: Id
    call: ProxiedCall
    reply: Reply
    wants_task: bool
    is_sent: bool = False


class Requests:
    """Whichever thread takes a call out of the table ends it, and so each call ends once."""

    def __init__(self, gate: Gate, server: Outlet, client: Reply) -> None:
        self.tasks = Tasks()
        self._gate = gate
        self._server = server
        self._client = client
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._calls: dict[Id, _OpenCall] = {}
        # The other requests, and cancelled calls. Their responses must not pass for a call's.
        self._others: dict[Id, tuple[Reply, JsonObject | None]] = {}
        self._server_has_ended = False

    def has_call(self, request_id: Id | None) -> bool:
        return request_id in self._calls

    def is_in_use(self, request_id: Id) -> bool:
        return request_id in self._calls or request_id in self._others

    def expect(self, request_id: Id, reply: Reply, about_task: JsonObject | None = None) -> None:
        """Note a request that is no call. `about_task` is the request, if it is of `tasks/`."""
        with self._lock:
            if len(self._others) >= _OTHERS_REMEMBERED:
                del self._others[next(iter(self._others))]
            self._others[request_id] = reply, about_task

    def forget(self, request_id: Id | None) -> None:
        with self._lock:
            if request_id is not None:
                self._others.pop(request_id, None)

    def call(self, request: JsonObject, line: bytes, reply: Reply) -> None:
        """Gate a call. One that cannot wait is gated in this thread, which keeps calls in order."""
        call, wants_task = ProxiedCall(self._gate, request), request["params"].get("task")
        opened = _OpenCall(request["id"], call, reply, wants_task is not None)
        with self._lock:
            if self._server_has_ended:
                return
            self._calls[opened.id] = opened
        if len(self._calls) > MAX_OPEN_CALLS:
            self._admit(opened, line, Refusal("too many calls are open", "TooManyOpenCalls"))
        elif call.may_wait:
            threading.Thread(target=self._admit, args=[opened, line], daemon=True).start()
        else:
            self._admit(opened, line)

    def respond(self, request_id: Id, response: JsonObject, line: bytes) -> None:
        """Record what a response says, and only then pass it on."""
        if opened := self._take_sent(request_id):
            if not self.tasks.adopt(opened.call, response):
                opened.call.answered(response)
            opened.reply(line)
            return
        with self._lock:
            reply, about_task = self._others.pop(request_id, (self._client, None))
        if about_task:
            self.tasks.note_response(about_task, response)
        reply(line)

    def lose(self, request_id: Id, code: str, problem: str) -> bool:
        """End a call whose response cannot be given. Return False if no such call has been sent."""
        if opened := self._take_sent(request_id):
            opened.call.end(WakelogError(problem, code))
            self._give(opened, results.lost(code, problem, is_guarded=opened.call.is_guarded))
        return opened is not None

    def cancel(self, request_id: Id) -> bool:
        """Return whether the server has got the request, and so must hear of its cancellation."""
        with self._lock:
            if (opened := self._calls.get(request_id)) and not opened.is_sent:
                opened.call.withdrawn.set()
                return False
            if opened:
                del self._calls[request_id]
            reply = opened.reply if opened else self._others.get(request_id, [None])[0]
            if reply:
                self.expect(request_id, self._client)
        if opened:
            opened.call.end(WakelogError("the client has cancelled the call", "RequestCancelled"))
        if reply:
            reply(None)
        return True

    def withdraw_unsent(self) -> None:
        with self._lock:
            for opened in self._calls.values():
                opened.call.withdrawn.set()

    def end_all(self, code: str) -> None:
        """The server has ended. Each call that it has got is in doubt, and no other is sent."""
        with self._lock:
            self._server_has_ended = True
            self.withdraw_unsent()
            open_ids = list(self._calls)
        for request_id in open_ids:
            self.lose(request_id, code, "The server ended before it answered")
        self.tasks.end_all(WakelogError("the server ended before the task did", code))
        with self._lock:
            self._changed.wait_for(lambda: not self._calls, _ADMISSION_SECONDS)

    def _admit(self, opened: _OpenCall, line: bytes, obstacle: Refusal | None = None) -> None:
        call = opened.call
        result = call.admit(obstacle)
        with self._lock:
            opened.is_sent = result is None and not call.withdrawn.is_set()
        if opened.is_sent:
            self._server.send(line)
            return
        if result is None:
            call.end(Refusal("nobody waits for the call any more", "CallWithdrawn"), was_sent=False)
        if self._server_has_ended:  # The proxy ends once the table is empty, so answer first.
            self._give(opened, results.unsent("ServerEnded", "The server has ended"))
        with self._lock:
            del self._calls[opened.id]
            self._changed.notify_all()
            if self._server_has_ended:
                return
        if result is None or call.withdrawn.is_set():
            opened.reply(None)
        else:
            self._give(opened, result)

    def _take_sent(self, request_id: Id) -> _OpenCall | None:
        with self._lock:
            opened = self._calls.get(request_id)
            return self._calls.pop(request_id) if opened and opened.is_sent else None

    def _give(self, opened: _OpenCall, result: JsonObject) -> None:
        result = self.tasks.as_task(result) if opened.wants_task else result
        opened.reply(line_of(id=opened.id, result=result))
