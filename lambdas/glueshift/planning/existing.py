"""What Redshift holds for one table."""

import json
from dataclasses import dataclass, field
from typing import Self

from glueshift.object_names import CopyName, Relation
from glueshift.table_names import TableName


@dataclass(frozen=True)
class Column:
    name: str
    type: str


@dataclass(frozen=True)
class Mark:
    """What a query view shows. It is the view's comment, written in the same transaction.

    That lets a view be tightened, or a lost ledger restored, from Redshift alone.
    """

    table: TableName
    copy: str | None = None  # None: closed, with no rows
    record_type_column: str | None = None
    blank: tuple[str, ...] = ()  # columns that read NULL
    sources: dict[str, tuple[str, ...]] = field(default_factory=dict)  # where not the same name

    def source_of(self, column: str) -> tuple[str, ...]:
        return self.sources.get(column, (column,))

    def to_json(self) -> str:
        return json.dumps(
            {
                "glueshift": CopyName.stem_of(self.table),
                "table": [self.table.database, self.table.table],
                "copy": self.copy,
                "record_type_column": self.record_type_column,
                "blank": self.blank,
                "sources": self.sources,
            }
        )

    @classmethod
    def from_json(cls, text: str | None) -> Self | None:
        try:
            mark = json.loads(text or "")
            return cls(
                TableName(*mark["table"]),
                mark["copy"],
                mark["record_type_column"],
                tuple(mark["blank"]),
                {name: tuple(path) for name, path in mark["sources"].items()},
            )
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return None


@dataclass(frozen=True)
class View:
    relation: Relation
    columns: tuple[Column, ...]
    mark: Mark | None  # None: someone replaced the comment, so nothing is known
    dependents: tuple[Relation, ...] = ()


@dataclass(frozen=True)
class Copy:
    name: CopyName
    storage: str
    columns: tuple[Column, ...]
    dependents: tuple[Relation, ...] = ()  # other people's only


@dataclass(frozen=True)
class Existing:
    schemas: frozenset[str] = frozenset()
    views: tuple[View, ...] = ()  # more than one only after view_schema_prefix changes
    copies: tuple[Copy, ...] = ()
    taken: tuple[str, ...] = ()  # what someone else holds under a name that this table needs
