"""Bytes to text, for files that people save with whatever program is at hand."""

import codecs
import io
import re
from collections.abc import Iterator

from glueshift.errors import InvalidInputError

# A byte that is not UTF-8, as `surrogateescape` keeps it. No file says which code page it is in,
# so each reader decides what such a byte may mean where it stands.
UNDECODED = re.compile(r"[\udc80-\udcff]")

_MAX_LINE = 1 << 20
_MARKS = (  # UTF-32 comes first, as one of its marks starts with one of UTF-16's
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook (.xlsx, .ods) or another zip file",
    b"\xd0\xcf\x11\xe0": "an Office file (.xls, .doc)",
    b"\x1f\x8b": "a gzip file",
    b"{\\rtf": "rich text",
}


def text_lines(stream: io.BufferedReader, remedy: str) -> Iterator[str]:
    """The lines with their own endings, read as they are asked for. Closes the stream."""
    head = stream.peek(4096)[:4096]
    for start, kind in _NOT_TEXT.items():
        if head.startswith(start):
            raise InvalidInputError(f"this is {kind}, not plain text. {remedy}")
    encoding = _encoding(head)
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    with io.TextIOWrapper(stream, encoding, errors, newline="") as text:
        try:
            for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
                if "\0" in line or len(line) == _MAX_LINE:
                    raise InvalidInputError(
                        f"line {number} has a NUL byte or is far too long, so this is not plain "
                        f"text in one encoding. {remedy}"
                    )
                yield line.lstrip("\ufeff") if number == 1 else line
        except UnicodeDecodeError as error:
            raise InvalidInputError(
                f"this starts as {encoding.upper()}, but is damaged or cut short. {remedy}"
            ) from error


def _encoding(head: bytes) -> str:
    for marks, encoding in _MARKS:
        if head.startswith(marks):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) * 8 > len(head):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"
