"""Brings a message into the shape of OpenTelemetry's GenAI messages: a role, and a list of parts.

The shapes of Chat Completions, of Responses and of Anthropic's Messages are understood. A part of
an unknown type is kept as it is, and a message that has the shape already stays the same.
"""

from collections.abc import Callable
from typing import Any

from wakelog.format import jsontext
from wakelog.format.jsontext import JsonObject

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), "tool_call"),
    "refusal": "content_filter",
    "failed": "error",
}


def finish_reason(reason: str) -> str:
    """Return OpenTelemetry's word for a provider's reason, if it has one."""
    return _FINISH_REASONS.get(reason, reason)


def message(value: Any, role: str = "user") -> JsonObject:
    """`role` is for a value that names none, such as plain text."""
    if not isinstance(value, dict):
        return {"role": role, "parts": _parts(value)}
    if not isinstance(value.get("role"), str):  # An item of Responses is one part.
        parts = _parts(value)
        role = "assistant" if parts[0]["type"].endswith(("_call", "reasoning")) else role
    elif isinstance(value.get("parts"), list):
        role, parts = value["role"], _parts(value["parts"])
    elif value["role"] in ("tool", "function"):
        role, parts = "tool", [_tool_response(value.get("tool_call_id"), value.get("content"))]
    else:
        role, parts = value["role"], _parts_of_chat(value)
    if parts and all(part["type"] == "tool_call_response" for part in parts):
        role = "tool"
    named = {"name": value["name"]} if value.get("role") and value.get("name") else {}
    return {"role": role, "parts": parts, **named}


def tool_definition(value: Any) -> JsonObject:
    if not isinstance(value, dict):
        return {"type": "function", "name": value}
    kind = value.get("type") or "function"
    members = value[kind] if isinstance(value.get(str(kind)), dict) else value
    renamed = {("parameters" if key == "input_schema" else key): members[key] for key in members}
    return _said({**renamed, "type": kind, "cache_control": None})


def arguments(value: Any) -> Any:
    """Return a tool call's arguments as an object, so that policies see their names."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            return jsontext.decode_well_formed(value)
        except ValueError, RecursionError:  # A model may write bad JSON, or be cut off.
            pass
    return value


def _parts_of_chat(value: JsonObject) -> list[JsonObject]:
    parts = _parts(value.get("content"))
    if thought := value.get("reasoning_content") or value.get("reasoning"):
        parts.insert(0, {"type": "reasoning", "content": thought})
    if value.get("refusal"):
        parts.append(_refusal(value))
    if isinstance(audio := value.get("audio"), dict) and audio.get("data"):
        parts += [_blob("audio", None, audio["data"]), *_parts(audio.get("transcript"))]
    calls = value.get("tool_calls")
    for call in (*(calls if isinstance(calls, list) else ()), value.get("function_call")):
        if isinstance(call, dict):
            parts.append(_tool_call(call | _object(call.get("function") or call.get("custom"))))
    return parts


def _parts(content: Any) -> list[JsonObject]:
    blocks = content if isinstance(content, list) else [content]
    return [_part(block) for block in blocks if block is not None and block != ""]


def _part(block: Any) -> JsonObject:
    if not isinstance(block, dict) or not isinstance(block.get("type"), str):
        return {"type": "text" if isinstance(block, str) else "data", "content": block}
    convert = _BLOCKS.get(block["type"])
    return convert(block) if convert else _said(block | {"cache_control": None})


def _text(block: JsonObject) -> JsonObject:
    return {"type": "text", "content": _first(block, "text", "content")}


def _refusal(block: JsonObject) -> JsonObject:
    return {"type": "refusal", "content": _first(block, "refusal", "content")}


def _reasoning(block: JsonObject) -> JsonObject:
    """A signature or an encrypted thought says nothing to a reader, and is left out."""
    thought = block.get("thinking") or block.get("content") or block.get("summary")
    if isinstance(thought, list):
        thought = "\n\n".join(str(_object(each).get("text", "")) for each in thought)
    return {"type": "reasoning", "content": thought or block.get("reasoning") or ""}


def _tool_call(block: JsonObject) -> JsonObject:
    return {
        "type": "tool_call",
        "id": _first(block, "call_id", "id"),
        "name": block.get("name"),
        "arguments": arguments(_first(block, "arguments", "input", "args")),
    }


def _tool_result(block: JsonObject) -> JsonObject:
    call_id = _first(block, "call_id", "tool_use_id", "id")
    part = _tool_response(call_id, _first(block, "response", "output", "content"))
    return part | {"is_error": True} if block.get("is_error") else part


def _tool_response(call_id: Any, response: Any) -> JsonObject:
    if isinstance(response, list) and all("type" in _object(each) for each in response):
        response = _parts(response)
    return {"type": "tool_call_response", "id": call_id, "response": response}


def _media(block: JsonObject) -> JsonObject:
    kind = block["type"]
    modality = next((each for each in ("image", "audio", "video") if each in kind), "document")
    source = block | _object(block.get(kind) or block.get("source"))
    mime_type = _first(source, "media_type", "mime_type")
    place = _first(source, "url", "image_url", "file_url")
    if isinstance(place, str) and not place.startswith("data:"):
        return {"type": "uri", "modality": modality, "uri": place}
    if source.get("type") in ("text", "content"):  # A document that is given as text.
        return _said(block | {"cache_control": None})
    if (data := place or _first(source, "data", "file_data", "base64")) is not None:
        return _blob(modality, mime_type, data)
    return {"type": "file", "modality": modality, "file_id": source.get("file_id")}


def _blob(modality: str, mime_type: Any, data: Any) -> JsonObject:
    return _said({"type": "blob", "modality": modality, "mime_type": mime_type, "content": data})


def _first(block: JsonObject, *keys: str) -> Any:
    for key in keys:
        if (member := block.get(key)) is not None:
            return member
    return None


def _object(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def _said(block: JsonObject) -> JsonObject:
    return {key: member for key, member in block.items() if member is not None}


_BLOCKS: dict[str, Callable[[JsonObject], JsonObject]] = {
    **dict.fromkeys(("text", "input_text", "output_text"), _text),
    "refusal": _refusal,
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking"), _reasoning),
    **dict.fromkeys(("tool_call", "tool_use", "function_call", "custom_tool_call"), _tool_call),
    **dict.fromkeys(("tool_call_response", "tool_result"), _tool_result),
    **dict.fromkeys(("function_call_output", "custom_tool_call_output"), _tool_result),
    **dict.fromkeys(("image", "image_url", "input_image", "audio", "input_audio"), _media),
    **dict.fromkeys(("video", "document", "input_file"), _media),
    "file": lambda block: block if "modality" in block else _media(block),
}
