"""Steps through a statement's tokens."""

from collections.abc import Sequence

from cdc_assets.sources.mysql.ddl.tokens import Token
from cdc_assets.sources.mysql.definition import Name

_END = Token("end", "")


class NotUnderstoodError(Exception):
    """It carries nothing of the statement, which may hold secrets."""


class Cursor:
    """A phrase is keywords and punctuation, in upper case and with spaces between."""

    def __init__(self, tokens: Sequence[Token], database: str | None = None) -> None:
        self._tokens = tokens
        self.database = database
        self.at = 0

    @property
    def done(self) -> bool:
        return self.at >= len(self._tokens)

    def peek(self, ahead: int = 0) -> Token:
        at = self.at + ahead
        return self._tokens[at] if at < len(self._tokens) else _END

    def next(self) -> Token:
        if self.done:
            raise NotUnderstoodError
        self.at += 1
        return self._tokens[self.at - 1]

    def sees(self, *phrases: str) -> str | None:
        """The first of the phrases that comes next."""
        for phrase in phrases:
            if all(self.peek(i).keyword == word for i, word in enumerate(phrase.split())):
                return phrase
        return None

    def take(self, *phrases: str) -> str | None:
        if phrase := self.sees(*phrases):
            self.at += len(phrase.split())
        return phrase

    def expect(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise NotUnderstoodError

    def expect_end(self) -> None:
        if not self.done:
            raise NotUnderstoodError

    def seek(self, *phrases: str) -> str | None:
        """Move past the first that comes, at any depth, or else to the end."""
        while not self.done:
            if phrase := self.take(*phrases):
                return phrase
            self.at += 1
        return None

    def name(self) -> str:
        if not self.peek().is_name:
            raise NotUnderstoodError
        return self.next().text

    def setting(self) -> str:
        """The name of an engine, a character set or the like, which may be given as a string."""
        return (self.next().text if self.peek().kind == "string" else self.name()).lower()

    def integer(self) -> int:
        token = self.next()
        if token.kind != "number" or not token.text.isdigit() or len(token.text) > 20:
            raise NotUnderstoodError
        return int(token.text)

    def table(self) -> Name:
        # A leading dot stands for the default database.
        self.take(".")
        first = self.name()
        if self.take("."):
            return first, self.name()
        if not self.database:
            raise NotUnderstoodError
        return self.database, first

    def skip_wait(self) -> None:
        if self.take("WAIT", "NOWAIT") == "WAIT":
            self.next()

    def until(self, *phrases: str) -> "Cursor":
        """The tokens before the first phrase that is outside parentheses, or else all the rest."""
        start, depth = self.at, 0
        while not self.done and (depth or not self.sees(*phrases)):
            depth += {"(": 1, ")": -1}.get(self.next().keyword, 0)
        return Cursor(self._tokens[start : self.at], self.database)

    def group(self) -> "Cursor":
        """What the parentheses that come next hold."""
        self.expect("(")
        inside = self.until(")")
        self.expect(")")
        return inside

    def items(self) -> list["Cursor"]:
        """The rest, cut at its commas."""
        found = []
        while not self.done:
            found.append(self.until(","))
            self.take(",")
        return found

    def rest(self) -> Sequence[Token]:
        """Without moving."""
        return self._tokens[self.at :]
