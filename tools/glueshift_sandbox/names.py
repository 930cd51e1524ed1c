"""Fit Redshift's names of 127 bytes into PostgreSQL's 63, and back.

https://docs.aws.amazon.com/redshift/latest/dg/r_names.html
"""

import hashlib
import re

from glueshift_sandbox.tokens import quote, tokenize

REDSHIFT_BYTES = 127
POSTGRES_BYTES = 63
_MARK = re.compile(rb"_long[0-9a-f]{16}")


def cut(text: str, size: int) -> str:
    """At most `size` bytes, ending on a whole character."""
    return text.encode()[:size].decode(errors="ignore")


class LongNames:
    def __init__(self) -> None:
        self._by_mark: dict[bytes, tuple[bytes, bytes]] = {}

    def shorten(self, name: str) -> str:
        if len(name.encode()) <= POSTGRES_BYTES:
            return name
        name = cut(name, REDSHIFT_BYTES)
        mark = "_long" + hashlib.sha256(name.encode()).hexdigest()[:16]
        short = cut(name, POSTGRES_BYTES - len(mark)) + mark
        self._by_mark[mark.encode()] = (short.encode(), name.encode())
        return short

    def shorten_value(self, value: str) -> str:
        """Shorten a value that a catalog query compares with a name."""
        if len(value.encode()) <= POSTGRES_BYTES:
            return value
        if pattern := re.fullmatch(r"\^\((.*)\)\$", value):  # as psql's \d spells it
            return f"^({self.shorten(pattern[1])})$"
        tokens = tokenize(value)
        if re.fullmatch(r'"(\.")*', "".join(token.key for token in tokens)):
            return ".".join(quote(self.shorten(token.name)) for token in tokens[::2])
        return self.shorten(value) if len(value.encode()) <= REDSHIFT_BYTES else value

    def occur_in(self, data: bytes) -> bool:
        return bool(self._by_mark) and _MARK.search(data) is not None

    def restore(self, data: bytes) -> bytes:
        for mark in set(_MARK.findall(data)):
            if mark in self._by_mark:
                data = data.replace(*self._by_mark[mark])
        return data
