"""Which key names announce a secret, in any spelling: `api_key`, `X-Api-Key`, `apiKey`."""

import functools
import re

# A key is sensitive when it *ends* in one of these, so `secret_name` and `input_tokens` are not.
_ENDINGS = """
    password passwords passwd pwd passphrase passcode secret secrets secretvalue token jwt
    credential credentials authorization cookie cookies connectionstring databaseurl dsn
    apikey apikeys accesskey privatekey secretkey signingkey encryptionkey masterkey licensekey
""".split()  # noqa: SIM905

# What every such key contains. RE2 syntax, for the gate and for assignments in text.
HINT = r"(?i:pass|pwd|secret|token|jwt|credential|authorization|cookie|connection|database|dsn|key)"

_NOT_A_LETTER = re.compile(r"[^a-z]+")


@functools.lru_cache(maxsize=4096)
def is_sensitive(key: str) -> bool:
    return _NOT_A_LETTER.sub("", key.lower()).endswith(tuple(_ENDINGS))
