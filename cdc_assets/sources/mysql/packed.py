"""Reads the fields of an event one after another."""


class Cursor:
    """Raises ValueError rather than read past the end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    @property
    def left(self) -> int:
        return len(self._data) - self._at

    def take(self, count: int) -> bytes:
        if count > self.left:
            raise ValueError("cut short")
        self._at += count
        return self._data[self._at - count : self._at]

    def byte(self) -> int:
        return self.take(1)[0]

    def packed(self) -> int:
        """An integer of the protocol's variable width."""
        first = self.byte()
        if first < 251:
            return first
        if size := {252: 2, 253: 3, 254: 8}.get(first):
            return int.from_bytes(self.take(size), "little")
        raise ValueError("not a packed integer")

    def counted(self) -> bytes:
        return self.take(self.packed())
