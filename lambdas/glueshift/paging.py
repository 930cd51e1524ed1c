"""Keeps a reply within Lambda's 6 MB. Where there is more, `next` is the `after` to ask for."""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple, TypeVar

from glueshift.errors import InvalidInputError, TransientError
from glueshift.inputs import Section

T = TypeVar("T")

PAGE_ROWS = 10_000
_PAGE_BYTES = 4_000_000
_PIECE_BYTES = 5_400_000  # the rest is for a long list of columns
_REPLY_BYTES = 6_000_000


class MovedOnError(TransientError):
    """The pages would not add up to one state of the permissions."""


class Cursor(NamedTuple):
    change_id: int
    skip: int  # rows already sent

    def __str__(self) -> str:
        return f"{self.change_id}:{self.skip}"


def fitting(rows: Iterable[T]) -> list[T]:
    """As many of the first rows as one page holds."""
    return _within(islice(rows, PAGE_ROWS), _PAGE_BYTES)


def piece(parts: Iterable[T]) -> list[T]:
    """As much of one large row as a reply holds, if it is the only row there."""
    return _within(parts, _PIECE_BYTES)


def capped(reply: Mapping[str, object]) -> Mapping[str, object]:
    """For a reply that has no next page. `omitted` counts what each list lost, if any did."""
    if len(json.dumps(reply)) <= _REPLY_BYTES:
        return reply
    lists = {key: rows for key, rows in reply.items() if isinstance(rows, list)}
    kept, room = {}, _PIECE_BYTES
    # The shortest first, so that what it leaves of its share goes to the others.
    for done, key in enumerate(sorted(lists, key=lambda key: len(json.dumps(lists[key])))):
        kept[key] = _within(lists[key], room // (len(lists) - done))
        room -= len(json.dumps(kept[key]))
    omitted = {key: lost for key in lists if (lost := len(lists[key]) - len(kept[key]))}
    return {**reply, **kept, "omitted": omitted}


def _within(rows: Iterable[T], room: int) -> list[T]:
    kept: list[T] = []
    for row in rows:
        room -= len(json.dumps(row)) + len(", ")
        if kept and room < 0:
            break
        kept.append(row)
    return kept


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
