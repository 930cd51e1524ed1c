"""What each reader may see, worked out from the guarantees alone. It imports nothing it checks.

`contents.py` is the model's lake and `grants.py` its permissions. Here they meet the rules.
"""

import json
import re
from dataclasses import dataclass, field

from tests.guarantees.contents import PERSON, STRUCT, Contents
from tests.guarantees.grants import ALL_ROWS, ANY

BLANKET = "dept"  # a rule for every table excludes it, `except` where a table is spared
_COMPARABLE = ("string", "bigint")


@dataclass(frozen=True)
class Follows:
    table: str
    on: str
    parent_column: str


@dataclass(frozen=True)
class Policy:
    columns: tuple[str, ...] = ("region",)  # that grants name
    follows: Follows | None = None  # in place of the columns
    spared: bool = True
    excluded: frozenset[str] = frozenset({"ssn"})
    only_city: bool = True  # struct_fields names person.city
    field_ids: frozenset[tuple[str, int]] = frozenset()
    storage: str = "materialized_view"
    long_running: bool = False
    guarded: bool = False
    in_scope: bool = True

    def rule(self, table):
        """A pattern, since a rule for one named table refuses to exclude a column it lacks."""
        columns = () if self.follows else self.columns
        keys = {
            "match": f"sales.{table}*",
            "record_type_column": columns[0] if len(columns) == 1 else None,
            "record_type_columns": columns if len(columns) > 1 else None,
            "exclude_columns": sorted(self.excluded),
            "struct_fields": [f"{PERSON}.city"] if self.only_city else None,
            "storage": self.storage,
            "long_running": self.long_running,
            "guarded": self.guarded,
        }
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items() if value]
        for name, number in sorted(self.field_ids):
            lines += ["[[tables]]", f'match = "sales.{table}"', f"field_ids.{name} = {number}"]
        if self.follows:
            link = vars(self.follows) | {"table": f"sales.{self.follows.table}"}
            lines += ["[[tables]]", f'match = "sales.{table}"']
            lines += [f'follows.{key} = "{value}"' for key, value in link.items()]
        return "\n".join(["[[tables]]", *lines, ""])

    @property
    def filters(self):
        return (self.follows.on,) if self.follows else self.columns

    @property
    def hidden(self):
        return self.excluded if self.spared else self.excluded | {BLANKET}

    def takes(self, conditions):
        """May such a grant be made? A record type may be for a column that is yet to filter."""
        if self.follows:
            return conditions == ALL_ROWS
        return len(conditions) < 2 or dict(conditions).keys() == set(self.columns)

    def opens(self, contents):
        return self.in_scope and all(self.filters_by(name, contents) for name in self.filters)

    def filters_by(self, name, contents):
        found = contents.fields.get(name)
        if found is None or found.kind not in _COMPARABLE:
            return False
        return found.id == contents.bearers[name][0] or (name, found.id) in self.field_ids

    def unaccepted(self, contents, followed=()):
        """The filters and keys whose name has also meant another field. It may close the table."""
        present = [name for name in (*self.filters, *followed) if name in contents.fields]
        shared = {(n, contents.fields[n].id) for n in present if len(contents.bearers[n]) > 1}
        return shared - self.field_ids

    def shown(self, contents):
        """The labels of the values that readers may get."""
        labels = ["id"]
        for name, one in contents.fields.items():
            if self.hidden & ({name} if (name, one.id) in self.field_ids else one.names):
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

    def fits(self, parent):
        """Can its key be compared with its parent's?"""
        follows = self.policy.follows
        return self.contents.kinds[follows.on] == parent.contents.kinds.get(follows.parent_column)

    def moment_of(self, rows):
        return self.history[Contents.serial_of(rows[0])]

    def granted(self, held, contents, keys=()):
        """The whole rows that one user's grants open, or for a child the `keys` that they see."""
        if self.closed or not self.policy.opens(contents):
            return []
        if ALL_ROWS in held:
            return contents.rows
        if follows := self.policy.follows:
            return with_keys(contents.rows, follows.on, keys)

        def cells(row):
            return {name: row[name] for name in self.policy.columns} or {None: self.name}

        return [row for row in contents.rows if any(meets(cells(row), dict(c)) for c in held)]

    def keys(self, rows, column):
        """What these rows of a view hold in a column, even if the view hides it."""
        if not rows or not self.policy.filters_by(column, contents := self.moment_of(rows)):
            return []
        ids = {row["id"] for row in rows}
        return [row[column] for row in contents.rows if row["id"] in ids]

    def expected(self, held, keys):
        """Once all is settled."""
        if self.contents is None:
            return []
        return projected(self.granted(held, self.contents, keys), self.policy.shown(self.contents))

    def check(self, view, seen, held, offers):
        """Unless the view shows nothing, one moment must account for what every user gets.

        Each of `offers` has the keys that each user sees in one view of the parent. A child goes
        by one of them, or else by none.
        """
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
        got = {user: projected(rows, labels) for user, rows in seen.items()}
        allowed = [
            {u: projected(self.granted(held[u], contents, keys.get(u, ())), labels) for u in seen}
            for keys in [*offers, {}]
        ]
        assert got in allowed, f"{view} gives {got}, not one of {allowed}"

    def _secrets(self):
        """The values, of any moment, that may show under no name and inside no text."""
        return {
            mark
            for contents in self.history.values()
            for mark in contents.marks_outside(self.policy.shown(contents))
        }


def meets(cells, wanted):
    """A grant that was made for other columns opens nothing."""
    return cells.keys() == wanted.keys() and all(
        value is ANY or (cells[name] is not None and str(cells[name]) == value)
        for name, value in wanted.items()
    )


def with_keys(rows, column, keys):
    """NULL is no key, and neither is a value of another type."""
    typed = {(type(key), key) for key in keys if key is not None}
    return [row for row in rows if (type(row[column]), row[column]) in typed]


def blanket_rule(policies):
    spared = [f"sales.{name}" for name, policy in policies.items() if policy.spared]
    lines = ["[[tables]]", 'match = "sales.*"', f'exclude_columns = ["{BLANKET}"]']
    return "\n".join([*lines, *([f"except = {json.dumps(spared)}"] if spared else []), ""])


def projected(rows, labels):
    return [{label: row.get(label, "no such column") for label in labels} for row in rows]


def filled(rows):
    """The columns that hold a value somewhere."""
    return sorted({label for row in rows for label, value in row.items() if value is not None})
