"""Keeps a reply within Lambda's 6 MB. Where there is more, `next` is the `after` to ask for."""

import json
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from glueshift.errors import InvalidInputError, TransientError
from glueshift.inputs import Section

T = TypeVar("T")

PAGE_ROWS = 10_000
_PAGE_BYTES = 4_000_000


class MovedOnError(TransientError):
    """The pages would not add up to one state of the permissions."""


class Cursor(NamedTuple):
    change_id: int
    skip: int  # rows already sent

    def __str__(self) -> str:
        return f"{self.change_id}:{self.skip}"


def fitting(rows: Iterable[T]) -> list[T]:
    """As many of the first rows as one reply holds."""
    page: list[T] = []
    size = 0
    for row in rows:
        size += len(json.dumps(row))
        if page and (size > _PAGE_BYTES or len(page) == PAGE_ROWS):
            break
        page.append(row)
    return page


def read_cursor(payload: Section) -> Cursor | None:
    return payload.parsed("after", _parse_cursor) if payload.has("after") else None


def next_cursor(change_id: int, sent: int, total: int) -> str | None:
    return str(Cursor(change_id, sent)) if sent < total else None


def _parse_cursor(text: str) -> Cursor:
    change_id, _, offset = text.partition(":")
    if not (text.isascii() and change_id.isdigit() and offset.isdigit() and len(text) < 20):
        raise InvalidInputError(f"{text!r} is not the `next` of an earlier reply.")
    return Cursor(int(change_id), int(offset))


def offset_in(cursor: Cursor | None, change_id: int) -> int:
    if cursor and cursor.change_id != change_id:
        raise MovedOnError("The permissions changed between two pages. Start again.")
    return cursor.skip if cursor else 0
