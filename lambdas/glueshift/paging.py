"""Keeps a reply within Lambda's 6 MB. Where there is more, `next` is the `after` to ask for."""

import json
from collections.abc import Iterable
from typing import TypeVar

from glueshift.errors import InvalidInputError, TransientError

T = TypeVar("T")

PAGE_ROWS = 10_000
_PAGE_BYTES = 4_000_000


class MovedOnError(TransientError):
    """The pages would not add up to one state of the permissions."""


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


def parse_cursor(text: str) -> tuple[int, int]:
    """A change id, and how many rows to skip."""
    change_id, _, offset = text.partition(":")
    if not (text.isascii() and change_id.isdigit() and offset.isdigit() and len(text) < 20):
        raise InvalidInputError(f"{text!r} is not the `next` of an earlier reply.")
    return int(change_id), int(offset)


def offset_in(cursor: tuple[int, int] | None, change_id: int) -> int:
    if cursor and cursor[0] != change_id:
        raise MovedOnError("The permissions changed between two pages. Start again.")
    return cursor[1] if cursor else 0
