"""The adapter for the `openai` client. One `attach()` covers every client in the process."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

import openai

from wakelog.plugin import JsonObject, RunOptions
from wakelog.plugin.content import ClientOptions, error_of_class
from wakelog_plugins.adapters.clients.attaching import ClientAdapter
from wakelog_plugins.adapters.clients.chat import Chat
from wakelog_plugins.adapters.clients.embeddings import Embeddings
from wakelog_plugins.adapters.clients.exchange import Exchange, Sdk
from wakelog_plugins.adapters.clients.replaying import response_to
from wakelog_plugins.adapters.clients.responses import Responses
from wakelog_plugins.adapters.clients.wire import Wire

_WIRES: dict[str, type[Wire]] = {
    "/chat/completions": Chat,
    "/responses": Responses,
    "/embeddings": Embeddings,
}
# These are OpenTelemetry's names. At any other host, the provider is called `openai`.
_PROVIDERS = {
    ".azure.com": "azure.ai.openai",
    ".anthropic.com": "anthropic",
    ".deepseek.com": "deepseek",
    ".groq.com": "groq",
    ".mistral.ai": "mistral_ai",
    ".openrouter.ai": "openrouter",
    ".perplexity.ai": "perplexity",
    ".x.ai": "x_ai",
    ".generativelanguage.googleapis.com": "gcp.gemini",
}


@functools.lru_cache(maxsize=64)
def _served_at(host: str, path: str) -> tuple[type[Wire] | None, str]:
    """Return the API and the provider."""
    wire = next((wire for end, wire in _WIRES.items() if path.endswith(end)), None)
    names = (name for end, name in _PROVIDERS.items() if f".{host}".endswith(end))
    return wire, next(names, "openai")


def _of_transport(error: BaseException) -> BaseException:
    names = {kind.__name__ for kind in type(error).__mro__}
    if "TimeoutException" in names:
        return error_of_class(openai.APITimeoutError, "Request timed out.")
    if "RequestError" in names:
        return error_of_class(
            openai.APIConnectionError, f"Connection error: {type(error).__name__}"
        )
    return error


def _of_event(event: JsonObject) -> BaseException:
    return error_of_class(openai.APIError, str(event.get("error") or event.get("message")))


_SDK = Sdk("openai", _of_transport, _of_event)


class _Adapter(ClientAdapter):
    method = "_send_request"
    sync_class = openai.OpenAI
    async_class = openai.AsyncOpenAI

    def exchange(
        self, options: ClientOptions, client: Any, asked: Any, **_: Any
    ) -> Exchange | None:
        wire, provider = _served_at(asked.url.host, asked.url.path)
        body = getattr(asked, "_content", b"")
        if wire is None or asked.method != "POST" or not body.startswith(b"{"):
            return None
        retries = asked.headers.get("x-stainless-retry-count", "")
        attempt = int(retries) if retries.isdecimal() else 0
        timeout = asked.extensions.get("timeout", {}).get("read")
        return Exchange(
            _SDK, client, wire(), body, options, provider=provider, attempt=attempt, timeout=timeout
        )

    def path_of(self, asked: Any) -> str:
        return str(asked.url.path)

    def replayed(self, exchange: Exchange, client: Any, asked: Any, *, is_async: bool) -> Any:
        assert exchange.attempt.recorded
        return response_to(asked, exchange, exchange.attempt.recorded, is_async=is_async)


_adapter = _Adapter()
patch = _adapter.patch  # A rerun calls this, so that no request leaves.


def attach(*, capture: bool = False, **options: Unpack[RunOptions]) -> Callable[[], None]:
    """Record each attempt at Chat Completions, Responses or embeddings. Return what detaches.

    `options` are for a call outside any run. A later `attach` replaces them, and `capture`.
    """
    return _adapter.attach(capture, options)
