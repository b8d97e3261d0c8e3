"""What crosses from a client to a server: the trace context, and the tenant if the server asks."""

import json
from contextlib import suppress
from typing import Any

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.authentication import BaseUser

import wakelog
from wakelog.plugin import running_tenant

_TENANT = "wakelog/tenant"  # This names a server's capability, and a key of a request's `_meta`.
_HANDSHAKES = ("initialize", "server/discover")


def asking_for_tenants(method: str, result: Any) -> Any:
    """Return a server's result, with our capability added if it answers a handshake."""
    if method not in _HANDSHAKES or not isinstance(result, dict):
        return result
    capabilities = result.get("capabilities", {})
    experimental: dict[str, Any] = (capabilities.get("experimental") or {}) | {_TENANT: {}}
    return result | {"capabilities": capabilities | {"experimental": experimental}}


def with_context(message: Any) -> Any:
    """Return a client's request, with the running call as its parent."""
    entries: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(entries)
    asked = getattr(message.context.server_capabilities, "experimental", None) or {}
    if _TENANT in asked and (tenant := running_tenant()) is not None:
        entries[_TENANT] = tenant
    return message.with_meta(entries) if entries else message


def tenant_of(ctx: Any) -> str | None:
    """Where a server authenticates, a client's word only divides its principal's own keys."""
    claimed = (ctx.meta or {}).get(_TENANT)
    claimed = claimed if isinstance(claimed, str) and claimed.strip() else None
    if (user := getattr(ctx.request, "scope", {}).get("user")) is None:
        return claimed
    parts = {name: each for name, each in _principal(user).items() if each is not None}
    return json.dumps(parts | ({"tenant": claimed} if claimed else {}), ensure_ascii=False)


def _principal(user: Any) -> dict[str, str | None]:
    if isinstance(user, AuthenticatedUser):  # The SDK binds a session to these three.
        token = user.access_token
        issuer = (token.claims or {}).get("iss")
        return {
            "client": token.client_id,
            "issuer": issuer and str(issuer),
            "subject": token.subject,
        }
    if not isinstance(user, BaseUser):
        raise wakelog.SettingsError("the request's user is of an unknown kind; give tenant_of")
    if not user.is_authenticated:
        return {}
    with suppress(NotImplementedError):  # Starlette leaves `identity` to its subclasses.
        return {"user": str(user.identity)}
    return {"user": str(user.display_name)}


def session_of(ctx: Any) -> str | None:
    return getattr(ctx.request, "headers", {}).get("mcp-session-id") or None
