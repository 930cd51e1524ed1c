"""A query view's comment: the record of which copy it reads and what it enforces.

It commits with the view, so Redshift alone is enough to tighten a view or restore the ledger.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from glueshift.object_names import CopyName
from glueshift.protection import CLOSED, Protection
from glueshift.table_names import TableName

# Every version keeps `glueshift` and `table`. A comment with no version is version 1.
VERSION = 1


@dataclass(frozen=True)
class ViewComment:
    table: TableName
    copy: str | None = None  # None: closed, with no rows
    protection: Protection = CLOSED
    understood: bool = True  # False: a later release wrote it, so only the table is known

    def to_json(self) -> str:
        return json.dumps(
            {
                "glueshift": CopyName.stem_of(self.table),
                "version": VERSION,
                "table": [self.table.database, self.table.table],
                "copy": self.copy,
                **self.protection.to_json(),
            }
        )

    @classmethod
    def parse(cls, text: str | None, columns: Iterable[str] = ()) -> Self | None:
        """None if it is not ours. `columns` are the view's own."""
        try:
            stored = json.loads(text or "")
            table = TableName(*stored["table"])
            if stored.get("version", 1) != VERSION:
                return cls(table, understood=False)
            if stored["copy"] is None:
                return cls(table)
            return cls(table, stored["copy"], Protection.from_json(stored, columns))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return None
