"""Grants and memberships, in the column order of their tables."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from glueshift.errors import InvalidInputError
from glueshift.table_names import TableName, TablePattern, all_tables_in

Json = dict[str, Any]

# How payloads and files name the "column" of a table whose record type is its own name.
TABLE_NAME_COLUMN = "(table name)"


class Grant(NamedTuple):
    user: str  # empty on a group's grant
    user_id: int  # so that a later user of the same name inherits nothing
    group: str
    table: str  # a Scope, spelled out
    all_rows: bool
    record_type_column: str  # empty for all rows, and where the record type is the table's name
    record_type: str | None
    expires_at: datetime | None = None
    origin: str = ""

    @property
    def key(self) -> tuple[object, ...]:
        """Two grants with one key are the same grant, on different terms."""
        return self[:7]

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def to_json(self) -> Json:
        column = self.record_type_column or TABLE_NAME_COLUMN
        return {
            "user": self.user or None,
            "group": self.group or None,
            "table": self.table or None,
            "all_rows": self.all_rows,
            "record_type": self.record_type,
            "record_type_column": None if self.record_type is None else column,
            "expires_at": self.expires_at and spell_time(self.expires_at),
            "origin": self.origin or None,
        }


class Member(NamedTuple):
    user: str
    user_id: int
    group: str


@dataclass(frozen=True)
class Scope:
    """What a grant is on: one table, or every table of a database, future ones included."""

    database: str
    table: TableName | None

    def __str__(self) -> str:
        return str(self.table) if self.table else self.whole_database

    @property
    def whole_database(self) -> str:
        return all_tables_in(self.database)


@lru_cache(maxsize=4096)
def parse_scope(text: str) -> Scope:
    pattern = TablePattern.parse(text)
    if pattern.names_one_table:
        table = TableName.parse(text)
        return Scope(table.database, table)
    database = TablePattern(pattern.database, "x")
    if pattern.table != "*" or not database.names_one_table:
        raise InvalidInputError(f"{text!r} is a pattern. A grant is on DB.TABLE, or on DB.*.")
    return Scope(TableName.parse(str(database)).database, None)


def parse_time(text: str) -> datetime:
    """ISO 8601. A date alone means its first moment, and no zone means UTC."""
    try:
        if not re.match(r"\d{4}-\d\d-\d\d", text):
            raise ValueError(text)
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"{text!r} is not a time. Write it like 2027-03-31 or 2027-03-31T17:00:00Z."
        ) from None


def spell_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def near_match(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    folded = {other.lower(): other for other in known if other != name}
    # An IAM or identity-provider login has a prefix that people leave out.
    wanted = name.lower().strip()
    near = [key for key in folded if wanted in (key, key.partition(":")[2])]
    near = near or difflib.get_close_matches(wanted, folded, n=1, cutoff=0.75)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""
