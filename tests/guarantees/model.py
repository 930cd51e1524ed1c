"""What each reader may see, worked out from the guarantees alone. It imports nothing it checks.

`contents.py` is the model's lake and `grants.py` its permissions. Here they meet the rules.
"""

import json
import re
from dataclasses import dataclass, field

from tests.guarantees.contents import PERSON, STRUCT, Contents


@dataclass(frozen=True)
class Policy:
    record_type_column: str | None = "region"
    excluded: frozenset[str] = frozenset({"ssn"})
    only_city: bool = True  # struct_fields names person.city
    field_ids: frozenset[tuple[str, int]] = frozenset()
    storage: str = "materialized_view"
    long_running: bool = False
    guarded: bool = False
    in_scope: bool = True

    def rule(self, table):
        """A pattern, since a rule for one named table refuses to exclude a column it lacks."""
        keys = {
            "match": f"sales.{table}*",
            "record_type_column": self.record_type_column,
            "exclude_columns": sorted(self.excluded),
            "struct_fields": [f"{PERSON}.city"] if self.only_city else None,
            "storage": self.storage,
            "long_running": self.long_running,
            "guarded": self.guarded,
        }
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items() if value]
        for name, number in sorted(self.field_ids):
            lines += ["[[tables]]", f'match = "sales.{table}"', f"field_ids.{name} = {number}"]
        return "\n".join(["[[tables]]", *lines, ""])

    @property
    def filters(self):
        return (self.record_type_column,) if self.record_type_column else ()

    def opens(self, contents):
        return self.in_scope and all(self._filters_by(name, contents) for name in self.filters)

    def _filters_by(self, name, contents):
        found = contents.fields.get(name)
        if found is None or found.kind not in ("string", "bigint"):
            return False
        return found.id == contents.bearers[name][0] or (name, found.id) in self.field_ids

    def unaccepted(self, contents):
        """The filters whose name has also meant another field. Such a table may be closed."""
        present = [name for name in self.filters if name in contents.fields]
        shared = {(n, contents.fields[n].id) for n in present if len(contents.bearers[n]) > 1}
        return shared - self.field_ids

    def shown(self, contents):
        """The labels of the values that readers may get."""
        labels = ["id"]
        for name, one in contents.fields.items():
            if self.excluded & ({name} if (name, one.id) in self.field_ids else one.names):
                continue
            if one.kind == STRUCT:
                labels += [f"{name}.city"] if self.only_city else []
            elif not (name == PERSON and self.only_city):
                labels.append(name)
        return labels


@dataclass
class Table:
    name: str
    iceberg: bool = False
    contents: Contents | None = None  # None: not in the catalog
    history: dict[int, Contents] = field(default_factory=dict)  # every moment, by its serial
    # That of the last deploy to report success. A failed one may only have taken something away.
    policy: Policy = Policy()
    closed: bool = False
    newest_seen: dict[str, int] = field(default_factory=dict)  # by view

    def __str__(self):
        return f"sales.{self.name}"

    @property
    def served(self):
        return self.contents is not None and self.policy.opens(self.contents)

    def moment_of(self, rows):
        return self.history[Contents.serial_of(rows[0])]

    def granted(self, held, contents):
        """The whole rows that one user's grants open. Each grant is a set of conditions."""
        if self.closed or not self.policy.opens(contents):
            return []

        def conditions(row):
            cells = {name: row[name] for name in self.policy.filters} or {None: self.name}
            return {(name, str(value)) for name, value in cells.items() if value is not None}

        return [row for row in contents.rows if any(wanted <= conditions(row) for wanted in held)]

    def expected(self, held):
        """Once all is settled."""
        if self.contents is None:
            return []
        return projected(self.granted(held, self.contents), self.policy.shown(self.contents))

    def check(self, view, seen, held):
        """Unless the view shows nothing, one moment must account for what every user gets."""
        everything = [row for rows in seen.values() for row in rows]
        if not everything:
            return
        leaked = self._secrets() & set(re.findall(r"\d+", str([[*r.values()] for r in everything])))
        assert not leaked, f"{view} shows the hidden values {sorted(leaked)} in {everything[0]}"

        contents = self.moment_of(everything)
        assert contents.serial >= self.newest_seen.get(view, 0), f"{view} went back in time"
        self.newest_seen[view] = contents.serial
        # A column may read NULL: it stays so after its exclusion is lifted, until a new copy.
        labels = filled(everything)
        assert set(labels) <= set(self.policy.shown(contents)), f"{view} shows {labels}"
        for user, rows in seen.items():
            allowed = projected(self.granted(held[user], contents), labels)
            assert projected(rows, labels) == allowed, f"{user} gets {rows} from {view}"

    def _secrets(self):
        """The values, of any moment, that may show under no name and inside no text."""
        return {
            mark
            for contents in self.history.values()
            for mark in contents.marks_outside(self.policy.shown(contents))
        }


def projected(rows, labels):
    return [{label: row.get(label, "no such column") for label in labels} for row in rows]


def filled(rows):
    """The columns that hold a value somewhere."""
    return sorted({label for row in rows for label, value in row.items() if value is not None})
