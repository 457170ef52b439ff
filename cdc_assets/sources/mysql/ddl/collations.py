"""The names of character sets and collations."""

import re

UNICODE = frozenset({"utf8mb3", "utf8mb4", "ucs2", "utf16", "utf16le", "utf32"})
_BEYOND_UTF8MB3 = frozenset({"utf8mb4", "utf16", "utf16le", "utf32", "gb18030"})
_SWEDISH = dict.fromkeys(("latin1", "dec8", "swe7"), "swedish")
_LANGUAGES = _SWEDISH | {"latin5": "turkish", "hp8": "english", "tis620": "thai", "euckr": "korean"}
_LANGUAGES |= dict.fromkeys(("big5", "gb2312", "gbk", "gb18030"), "chinese")
_LANGUAGES |= dict.fromkeys(("sjis", "ujis", "cp932", "eucjpms"), "japanese")
_GENERAL = UNICODE | {"ascii", "latin2", "latin7", "greek", "hebrew", "koi8r", "koi8u"}
_GENERAL |= {"cp850", "cp852", "cp866", "cp1250", "cp1251", "cp1256", "cp1257"}
CHARSETS = _GENERAL | _LANGUAGES.keys()


def canonical(name: str | None) -> str | None:
    """Of a character set or a collation. None for bytes."""
    return None if name in (None, "binary") else re.sub(r"^utf8(?=_|$)", "utf8mb3", name or "")


def charset_of(collation: str) -> str:
    return collation.partition("_")[0]


def usual_collation(charset: str, mariadb: bool) -> str:
    """A server can be set to choose another, which changes no value."""
    if charset == "utf8mb4" and not mariadb:
        return "utf8mb4_0900_ai_ci"
    return f"{charset}_{_LANGUAGES.get(charset, 'general')}_ci"


def widest_character(charset: str | None) -> int:
    """A bound on its bytes."""
    return {None: 1, "ascii": 1, "latin1": 1, "utf8mb3": 3}.get(charset, 4)


def as_listed(text: str) -> str:
    """information_schema prints ? for each character that utf8mb3 lacks."""
    return re.sub("[\U00010000-\U0010ffff]", "?", text)


def is_obscured(text: str, charset: str | None) -> bool:
    """Whether information_schema prints this just as it prints some other text."""
    lossy = charset is None or charset in _BEYOND_UTF8MB3
    return "\ufffd" in text or (lossy and "?" in as_listed(text))
