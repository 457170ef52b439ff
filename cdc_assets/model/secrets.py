"""Keeps the configuration's secrets out of text that we did not write ourselves."""

from collections import deque
from urllib.parse import quote

_known: set[str] = set()
_recent: deque[str] = deque(maxlen=512)


def conceal(secret: str | None, *, short_lived: bool = False) -> None:
    """Only the latest `short_lived` ones are kept, since each connection may bring another."""
    if secret:
        spellings = {secret, quote(secret, safe="")}
        if not short_lived:
            _known.update(spellings)
        elif secret not in tuple(_recent):
            _recent.extend(spellings)


def redact(text: str) -> str:
    for secret in sorted((*_known, *tuple(_recent)), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
