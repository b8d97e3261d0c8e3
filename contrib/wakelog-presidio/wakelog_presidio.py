"""The `presidio` policy: names, places and street addresses, found by a language model."""

import functools
from collections.abc import Callable
from typing import Any

import spacy
from presidio_analyzer import AnalyzerEngine, Pattern, PatternRecognizer, RecognizerRegistry
from presidio_analyzer.nlp_engine import SpacyNlpEngine
from presidio_analyzer.predefined_recognizers import SpacyRecognizer

from wakelog.plugin import REDACTED, JsonObject, hookimpl, redacted

_RULES = {"PERSON": "person", "LOCATION": "place", "STREET": "street_address"}
_STREET = (
    r"(?-i:\b\d{1,5}[A-Za-z]? (?:[A-Z][\w'.-]{1,30} ){1,4}"
    r"(?:Street|St|Avenue|Ave|Road|Rd|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Place|Square)\b)"
)
_OWN_FIELDS = ("parameters", "binding", "value_ref", "value_type", "condition_ref")
_MAX_CHARACTERS = 100_000  # A longer text goes whole: the model would hold up the run.


class PresidioPolicy:
    def __init__(self, model: str = "en_core_web_lg") -> None:
        self._analyzer, self._language = _analyzer(model)

    @hookimpl
    def wakelog_version(self) -> str:
        return f"1+{self._analyzer.nlp_engine.nlp[self._language].meta['name']}"

    @hookimpl
    def wakelog_redact(
        self, values: list[JsonObject], pseudonym: Callable[[Any], str]
    ) -> list[JsonObject]:
        def scrubbed(value: Any) -> Any:
            if isinstance(value, dict):  # A key with a space in it is text, and not a field.
                return {scrubbed(k) if " " in k else k: scrubbed(v) for k, v in value.items()}
            if isinstance(value, list):
                return [scrubbed(item) for item in value]
            return self._text(value, pseudonym) if isinstance(value, str) else value

        return [
            {k: v if k in _OWN_FIELDS else scrubbed(v) for k, v in each.items()} for each in values
        ]

    def _text(self, text: str, pseudonym: Callable[[Any], str]) -> str:
        if len(text) > _MAX_CHARACTERS:
            return redacted("too_long", pseudonym(text))
        readable = text.encode(errors="replace").decode()
        taken = [match.span() for match in REDACTED.finditer(text)]
        found = self._analyzer.analyze(readable, self._language, entities=list(_RULES))
        spans = []
        for each in sorted(found, key=lambda each: each.start - each.end):  # The longest first.
            if not any(start < each.end and each.start < end for start, end in taken):
                taken.append((each.start, each.end))
                spans.append((each.start, each.end, _RULES[each.entity_type]))
        for start, end, rule in sorted(spans, reverse=True):
            text = text[:start] + redacted(rule, pseudonym(text[start:end])) + text[end:]
        return text


@functools.cache
def _analyzer(model: str) -> tuple[AnalyzerEngine, str]:
    """We load the model ourselves, because Presidio would download one that is missing."""
    nlp = spacy.load(model)
    engine = SpacyNlpEngine([{"lang_code": nlp.lang, "model_name": model}])
    engine.nlp = {nlp.lang: nlp}
    street = [Pattern("street", _STREET, 0.9)]
    recognizers = [
        SpacyRecognizer(supported_language=nlp.lang),
        PatternRecognizer("STREET", supported_language=nlp.lang, patterns=street),
    ]
    registry = RecognizerRegistry(recognizers, supported_languages=[nlp.lang])
    return AnalyzerEngine(registry, engine, supported_languages=[nlp.lang]), nlp.lang
