"""What a receiver's answer means. Only `Acknowledged` may move a cursor."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Acknowledged:
    rejected: int = 0  # A partial success, which must not be sent again.
    explanation: str = ""  # The receiver's own words, here and below.


@dataclass(frozen=True)
class Refused:
    """Something in this request is too large or malformed. A part of it may do."""

    why: str
    too_large: bool = False
    explanation: str = ""


@dataclass(frozen=True)
class Failed:
    why: str
    retryable: bool
    wait_seconds: float = 0


Reply: TypeAlias = Acknowledged | Refused | Failed
