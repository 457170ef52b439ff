"""Keeps the configuration's secrets out of text that we did not write ourselves."""

from urllib.parse import quote

_known: set[str] = set()


def conceal(secret: str | None) -> None:
    if secret:
        _known.update((secret, quote(secret, safe="")))


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
