"""Text for people: counts, and what a trace holds, made safe to show."""


def printable(text: object) -> str:
    """Return `text` with control characters escaped, so that it cannot drive a terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    """Return such as `1 run` or `1,204 runs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
