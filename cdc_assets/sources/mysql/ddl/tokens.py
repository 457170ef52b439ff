"""Cuts a statement into tokens, as the server that logged it did."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["word", "name", "string", "number", "hex", "bits", "symbol", "end"]


class Token(NamedTuple):
    kind: Kind
    """A `name` was quoted. A `word` was not, and may be a keyword."""
    text: str
    """Without quotes and escapes."""

    @property
    def keyword(self) -> str:
        """Empty for what can be neither a keyword nor punctuation."""
        bare = self.kind in ("word", "symbol") and self.text.isascii()
        return self.text.upper() if bare else ""

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "name")


@dataclass(frozen=True)
class Dialect:
    sql_mode: int = 0
    mariadb: bool = False

    @property
    def real_as_float(self) -> bool:
        return self._has(0)

    @property
    def ansi_quotes(self) -> bool:
        return self._has(2)

    @property
    def brackets(self) -> bool:
        return self.mariadb and self._has(10)

    @property
    def backslash_escapes(self) -> bool:
        return not self._has(20)

    @property
    def strict(self) -> bool:
        return self._has(21, 22)

    @property
    def foreign(self) -> bool:
        """ORACLE, MAXDB or EMPTY_STRING_IS_NULL, which give types and literals other meanings."""
        return self.mariadb and self._has(9, 12, 32)

    def _has(self, *bits: int) -> bool:
        return any(self.sql_mode >> bit & 1 for bit in bits)


_LETTER = r"[0-9A-Za-z_$\x80-\U0010ffff]"
_WORD = re.compile(f"{_LETTER}+")
_NEXT = re.compile(
    rf"""(?P<space>[\x00-\x20]+ | \#[^\n]* | --(?=[\x00-\x20\x7f]|\Z)[^\n]*)
    | (?P<comment>/\*(?:(?P<mark>M?!)(?P<version>[0-9]{{5,6}})?)?)
    | (?P<hex>[xX]'[0-9a-fA-F]*' | 0x[0-9a-fA-F]+(?!{_LETTER}))
    | (?P<bits>[bB]'[01]*' | 0b[01]+(?!{_LETTER}))
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]+ | [0-9]*\.[0-9]+ | [0-9]+\.
        | [0-9]+(?!{_LETTER}))
    | (?P<word>{_LETTER}+)
    | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_ESCAPES |= {"%": "\\%", "_": "\\_"}


def tokenize(sql: str, dialect: Dialect) -> list[Token]:
    """Takes any text. A quote that is never closed becomes a symbol."""
    closers = {"'": "'", '"': '"', "`": "`"} | ({"[": "]"} if dialect.brackets else {})
    tokens: list[Token] = []
    at, name_end, executing = 0, -1, False
    while found := _NEXT.match(sql, at):
        start, at, kind, text = at, found.end(), found.lastgroup, found[0]
        if kind == "space":
            continue
        if kind == "comment":
            if _is_executed(found["mark"], found["version"], dialect):
                executing = True
            else:
                close = sql.find("*/", at)
                at = len(sql) if close < 0 else close + 2
            continue
        if executing and sql.startswith("*/", start):
            at, executing = start + 2, False
            continue
        if start == name_end and text[0] == "." and (word := _WORD.match(sql, start + 1)):
            # After a qualifier even digits are a name, and no word is a keyword.
            tokens += [Token("symbol", "."), Token("name", word[0])]
            at = word.end()
        elif text in closers:
            token, at = _quoted(sql, start, closers[text], dialect)
            tokens.append(token)
        elif kind in ("hex", "bits"):
            tokens.append(Token("hex" if kind == "hex" else "bits", text[2:].rstrip("'")))
        elif kind == "number":
            tokens.append(Token("number", text))
        else:
            tokens.append(Token("word" if kind == "word" else "symbol", text))
        name_end = at if tokens[-1].is_name else -1
    return tokens


def _is_executed(mark: str | None, version: str | None, dialect: Dialect) -> bool:
    """A server blanks the ! of a comment that is too new for it, before it logs the statement."""
    if mark == "!":
        return not (dialect.mariadb and 50700 <= int(version or 0) <= 99999)
    return mark is not None and dialect.mariadb


def _quoted(sql: str, start: int, closer: str, dialect: Dialect) -> tuple[Token, int]:
    is_string = closer == "'" or (closer == '"' and not dialect.ansi_quotes)
    end = re.escape(closer)
    if is_string and dialect.backslash_escapes:
        plain, special = rf"[^{end}\\]", rf"{end}{end}|\\."
    else:
        plain, special = f"[^{end}]", f"{end}{end}"
    found = re.compile(f"((?:{plain}++|{special})*+){end}", re.DOTALL).match(sql, start + 1)
    if not found:
        return Token("symbol", sql[start]), start + 1
    text = re.sub(special, _unescaped, found[1], flags=re.DOTALL)
    return Token("string" if is_string else "name", text), found.end()


def _unescaped(pair: re.Match[str]) -> str:
    first, second = pair[0][0], pair[0][1]
    return _ESCAPES.get(second, second) if first == "\\" else second
