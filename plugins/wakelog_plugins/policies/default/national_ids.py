"""National ids that a key or a text names. python-stdnum knows their check digits."""
# ruff: noqa: RUF001

import functools
import importlib
from collections.abc import Iterator
from types import ModuleType

from wakelog.plugin import sheltered
from wakelog.plugin.patterns import linear_regex
from wakelog_plugins.policies.default.rule import Found, Rule, any_of, lazy_regex

NAME = "national_id"

# These labels mean nothing else, so a mistyped number after one is removed too.
_PLAIN_LABELS = any_of(r"""
    ssn social.?(?:security|insurance) national.?(?:id|identity|identification|insurance|number)
    (?:personal|citizen|resident|voter|government|taxpayer|state).?(?:id|identi\w+)
    (?:id|identity|identification|residence).?card (?:identity|identification|personal).?number
    tax.?(?:id|identification|file|number|code|reference) taxpayer fiscal.?code birth.?number
    (?:resident|national).?regist\w+ permanent.?account individual.?number personal.?(?:code|public)
    citizen.?(?:service|number) medicare passport emirates.?id iqama mykad hkid nric cnic nino nhs
    itin ptin curp cuit cuil cpf cnpj dni nif bsn tfn pesel aadhaa?r hetu amka oib emso emšo jmbg
    egn cnp npwp ppsn niss insz svnr vsnr idnr stnr tckn tckimlik kimlik rntrc rnokpp snils ahv
    c(?:e|é)dula kennitala isikukood asmens personas.?kods personnummer f(?:o|ø)dselsnummer
    henkil(?:o|ö)tunnus veronumero burgerservicenummer rijksregisternummer codice.?fiscale
    \w*versicherungsnummer steuer.?(?:id\w*|nummer) \w*ausweis\w* \w*pa(?:ss|spoort)nummer
    identiteitskaart\w* rodn(?:e|é).?(?:c|č)(?:i|í)slo s(?:é|e)curit(?:é|e).?sociale
    seguridad.?social cart(?:a|ã)o.?de.?cidad(?:a|ã)o teudat.?zehut mispar.?zehut
""")
_OTHER_SCRIPTS = any_of("""
    ЕГН ЛНЧ ИНН инн ІПН РНОКПП СНИЛС снилс ΑΜΚΑ ΑΦΜ זהות 身份证 身分證 個人番号 マイナンバー
    주민등록 บัตรประชาชน
""")
# These labels have other meanings, so the number must be valid in one of the label's schemes.
_SCHEMES = {
    "avs": "ch.ssn", "bis": "be.bis", "cc": "pt.cc", "ci": "ec.ci", "cpr": "dk.cpr",
    "cui": "pe.cui", "eid": "be.eid", "ein": "us.ein", "epic": "in_.epic", "ik": "ee.ik",
    "inn": "ru.inn", "insee": "fr.nir", "ird": "nz.ird", "ni": "cu.ni", "nid": "mu.nid",
    "nie": "es.nie", "nik": "id.nik", "nip": "pl.nip", "nir": "fr.nir", "nit": "co.nit gt.nit",
    "nn": "be.nn", "pan": "in_.pan", "phn": "ca.bc_phn", "pin": "th.pin ke.pin", "pnf": "bg.pnf",
    "pps": "ie.pps", "rc": "cz.rc", "rfc": "mx.rfc", "ric": "cn.ric", "rrn": "kr.rrn be.nn",
    "run": "cl.rut", "rut": "cl.rut uy.rut", "sin": "ca.sin", "tc": "tr.tckimlik",
    "tin": "us.tin at.tin de.idnr za.tin gh.tin th.tin", "upn": "gb.upn", "utr": "gb.utr",
    "vid": "in_.vid", "vnr": "at.vnr", "my number": "jp.in_",
    "id number": "za.idnr il.idnr cn.ric tr.tckimlik th.pin mu.nid",
}  # fmt: skip

_SHORT_LABELS = "|".join(label.replace(" ", ".?") for label in _SCHEMES)
_WORD_START = r"(?:\b|_|customer|user|person|employee|patient|client|tax)"  # As in `userCurp`.
_LATIN_LABEL = rf"{_WORD_START}(?i:({_PLAIN_LABELS})|({_SHORT_LABELS}))(?:\b|_|N[ou]|Id)"
_LABEL = rf"(?:{_LATIN_LABEL}|{_OTHER_SCRIPTS})"
_NUMBER = (
    r"(?:[A-Z]{1,6}[ -]?|[a-z]{1,6}-?)?\d(?:[ ./+-]?[A-Z]{0,6}\d){3,24}"
    r"(?:[A-Za-z]\w*|[ -](?:[A-Z]|[A-Z]{1,2}\d[A-Z\d]?)\b)?"
)
_FILLER = r"[^\d\n\0,;{}]"
_LABELLED = rf"{_LABEL}{_FILLER}{{0,48}}?\b({_NUMBER})"
_LINKING_WORDS = lazy_regex(
    rb"(?i)number|nummer|n(?:u|\xc3\xba)m(?:e|\xc3\xa9)ro|card|code|kodas|lautet|\(.*\)|_"
)
_DATE = lazy_regex(rb"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|\d+\.\d+$")


def is_named(key: str, value: str) -> bool:
    """Tell whether a member's key names a national id, and its whole value is such an id."""
    if len(value) > 40 or not (lead := _as_label(key[-64:])):
        return False
    text = lead + value.encode(errors="replace")
    return (len(lead), len(text), NAME) in _find(text)


def is_label(key: str) -> bool:
    return _as_label(key[-64:]) is not None


@functools.lru_cache(maxsize=4096)
def _as_label(key: str) -> bytes | None:
    label = key.encode(errors="replace") + b": "
    return label if linear_regex(_LABEL).search(label) else None


def _find(text: bytes) -> Iterator[Found]:
    for match in linear_regex(_LABELLED).finditer(text):
        number, short_label = match[3], match[2]
        if len(number) < 6 or _DATE.match(number):
            continue
        if short_label:
            is_id = _is_valid(short_label.decode(errors="ignore"), number.decode())
        else:
            between = text[max(match.end(1), match.start()) : match.start(3)]
            is_id = not lazy_regex(rb"[A-Za-z]{4}").search(_LINKING_WORDS.sub(b"", between))
        if is_id:
            yield match.start(3), match.end(3), NAME


def _is_valid(label: str, number: str) -> bool:
    schemes = _SCHEMES.get(label.lower()) or _SCHEMES[f"{label[:2].lower()} number"]
    return any(_module_of(scheme).is_valid(number) for scheme in schemes.split())


@functools.cache
def _module_of(scheme: str) -> ModuleType:
    return sheltered(importlib.import_module, f"stdnum.{scheme}")


HINT = rf"{_LABEL}{_FILLER}*(?:\d[\dA-Z ./+-]{{5}}|[A-Z]\d{{4}})"
NAMED = Rule(HINT, _find)
