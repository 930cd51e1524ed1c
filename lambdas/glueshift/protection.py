"""What a query view enforces: which rows it lets through, and how it treats each column.

The planner narrows it, `warehouse/enforcement.py` turns it into SQL, and `explain`, the audit and
`plan` read it to say what a reader gets.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

# How payloads, files and messages name the "column" of a table whose record type is its own name.
TABLE_NAME_COLUMN = "(table name)"

Path = tuple[str, ...]  # a column, then the fields inside it if it is a struct


@dataclass(frozen=True)
class RowFilter:
    """What a grant's record type is compared with."""

    column: str | None = None  # None: every row has the table's name as its record type

    def __str__(self) -> str:
        return self.column or TABLE_NAME_COLUMN


class Renamed(NamedTuple):
    """An Iceberg field that has had other names."""

    id: int
    former: tuple[Path, ...]


class Treatment(StrEnum):
    SHOWN = "shown"
    BLANK = "blank"  # reads NULL: Redshift cannot take a column out of a view in place


@dataclass(frozen=True)
class ViewColumn:
    name: str
    source: Path  # where the lake has it, in lower case
    treatment: Treatment = Treatment.SHOWN
    renamed: Renamed | None = None
    guarded: bool = False  # NULL on a hidden row, even to a predicate that runs before the filter


@dataclass(frozen=True)
class Restrictions:
    """The part of a table's policy that says what readers may get."""

    rows: RowFilter = RowFilter()
    excluded: frozenset[str] = frozenset()
    allow_lists: tuple[tuple[str, ...], ...] = ()  # a column must be on every one
    struct_fields: frozenset[str] = frozenset()
    ids: frozenset[tuple[str, int]] = frozenset()  # Iceberg fields accepted under these names
    guarded: bool = False
    bare: frozenset[str] = frozenset()  # columns left out of the guard

    def narrow(self, column: ViewColumn) -> ViewColumn:
        """The column as it may be, which is never more than it is."""
        if column.treatment is Treatment.BLANK or not self.allows(column):
            return replace(column, treatment=Treatment.BLANK, guarded=False)
        guarded = self.guarded and ".".join(column.source) not in self.bare
        return replace(column, guarded=True) if guarded else column

    def shows(self, path: Path) -> bool:
        """May readers see this column, or this field inside a struct column?"""
        labels = _labels(path)
        return (
            not self.excludes(path)
            and all(any(label in names for label in labels) for names in self.allow_lists)
            and (len(path) == 1 or labels[-1] in self.struct_fields)
        )

    def excludes(self, path: Path) -> bool:
        # CSV headers often carry stray spaces, which must not bring a column back into view.
        return not self._excluded_bare.isdisjoint(map(_bare, _labels(path)))

    def hidden_as(self, path: Path, renamed: Renamed | None) -> Path | None:
        """An earlier name of this field that is hidden, and so hides it still."""
        if renamed is None or (".".join(path), renamed.id) in self.ids:
            return None
        return next((former for former in renamed.former if not self.shows(former)), None)

    def allows(self, column: ViewColumn) -> bool:
        return self.shows(column.source) and not self.hidden_as(column.source, column.renamed)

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
        if renamed := {column.name: column.renamed for column in self.columns if column.renamed}:
            stored["renamed"] = renamed
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], names: Iterable[str]) -> Self:
        """That of an open view with these columns."""
        blank, sources = set(stored["blank"]), stored["sources"]
        renamed = {
            name: Renamed(number, tuple(map(tuple, former)))
            for name, (number, former) in stored.get("renamed", {}).items()
        }
        bare = set(stored["bare"]) if "bare" in stored else None
        columns = (
            ViewColumn(
                name,
                tuple(sources.get(name, [name])),
                Treatment.BLANK if name in blank else Treatment.SHOWN,
                renamed.get(name),
                guarded=bare is not None and name not in bare,
            )
            for name in names
        )
        return cls(RowFilter(stored["record_type_column"]), tuple(columns))


CLOSED = Protection()


def _labels(path: Path) -> list[str]:
    """How rules spell this field, and each struct that it is in."""
    return [".".join(path[:depth]) for depth in range(1, len(path) + 1)]


def _bare(name: str) -> str:
    return name.removeprefix("\N{BYTE ORDER MARK}").strip()
