"""What a query view enforces: which rows it lets through, and how it treats each column.

The planner narrows it, `warehouse/enforcement.py` turns it into SQL, and `explain`, the audit and
`plan` read it to say what a reader gets.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

# How payloads, files and messages name the "column" of a table whose record type is its own name.
TABLE_NAME_COLUMN = "(table name)"

Path = tuple[str, ...]  # a column, then the fields inside it if it is a struct


@dataclass(frozen=True)
class RowFilter:
    """What a grant's record type is compared with."""

    column: str | None = None  # None: every row has the table's name as its record type

    def __str__(self) -> str:
        return self.column or TABLE_NAME_COLUMN


class Treatment(StrEnum):
    SHOWN = "shown"
    BLANK = "blank"  # reads NULL: Redshift cannot take a column out of a view in place


@dataclass(frozen=True)
class ViewColumn:
    name: str
    source: Path  # where the lake has it, in lower case
    treatment: Treatment = Treatment.SHOWN
    guarded: bool = False  # NULL on a hidden row, even to a predicate that runs before the filter


@dataclass(frozen=True)
class Restrictions:
    """The part of a table's policy that says what readers may get."""

    rows: RowFilter = RowFilter()
    excluded: frozenset[str] = frozenset()
    allow_lists: tuple[tuple[str, ...], ...] = ()  # a column must be on every one
    struct_fields: frozenset[str] = frozenset()
    guarded: bool = False
    bare: frozenset[str] = frozenset()  # columns left out of the guard

    def narrow(self, column: ViewColumn) -> ViewColumn:
        """The column as it may be, which is never more than it is."""
        if column.treatment is Treatment.BLANK or not self.shows(column.source):
            return replace(column, treatment=Treatment.BLANK, guarded=False)
        guarded = self.guarded and ".".join(column.source) not in self.bare
        return replace(column, guarded=True) if guarded else column

    def shows(self, path: Path) -> bool:
        """May readers see this column, or this field inside a struct column?"""
        lineage = [".".join(path[:depth]) for depth in range(1, len(path) + 1)]
        return (
            # CSV headers often carry stray spaces, which must not bring a column back into view.
            self._excluded_bare.isdisjoint(map(_bare, lineage))
            and all(any(name in names for name in lineage) for names in self.allow_lists)
            and (len(path) == 1 or lineage[-1] in self.struct_fields)
        )

    @cached_property
    def _excluded_bare(self) -> frozenset[str]:
        return frozenset(map(_bare, self.excluded))


@dataclass(frozen=True)
class Protection:
    rows: RowFilter | None = None  # None: closed, with no rows for anyone
    columns: tuple[ViewColumn, ...] = ()

    @classmethod
    def showing(cls, rows: RowFilter, names: Iterable[str]) -> Self:
        return cls(rows, tuple(ViewColumn(name, (name,)) for name in names))

    @property
    def shown(self) -> list[str]:
        return [column.name for column in self.columns if column.treatment is Treatment.SHOWN]

    def narrowed_to(self, allowed: Restrictions | None) -> "Protection":
        """Without whatever `allowed` forbids; None forbids everything. It never adds anything.

        Another row filter needs another copy, so until there is one the view is closed.
        """
        if allowed is None or allowed.rows != self.rows:
            return CLOSED
        return replace(self, columns=tuple(map(allowed.narrow, self.columns)))

    def to_json(self) -> dict[str, Any]:
        """The stored form. It lists only the columns that are not plain, since the view has all."""
        stored: dict[str, Any] = {
            "record_type_column": self.rows and self.rows.column,
            "blank": [c.name for c in self.columns if c.treatment is Treatment.BLANK],
            "sources": {c.name: c.source for c in self.columns if c.source != (c.name,)},
        }
        if any(column.guarded for column in self.columns):
            stored["bare"] = [column.name for column in self.columns if not column.guarded]
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], names: Iterable[str]) -> Self:
        """That of an open view with these columns."""
        blank, sources = set(stored["blank"]), stored["sources"]
        bare = set(stored["bare"]) if "bare" in stored else None
        columns = (
            ViewColumn(
                name,
                tuple(sources.get(name, [name])),
                Treatment.BLANK if name in blank else Treatment.SHOWN,
                guarded=bare is not None and name not in bare,
            )
            for name in names
        )
        return cls(RowFilter(stored["record_type_column"]), tuple(columns))


CLOSED = Protection()


def _bare(name: str) -> str:
    return name.removeprefix("\N{BYTE ORDER MARK}").strip()
