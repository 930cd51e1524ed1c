"""What each reader may see, worked out from the guarantees alone. It imports nothing it checks."""

import json
from dataclasses import dataclass, field

COLUMNS = ("region", "dept", "ssn", "note")
TYPES = {"string": str, "bigint": int, "double": float}
ALL_ROWS = ("*", "*")


@dataclass(frozen=True)
class Policy:
    record_type_column: str | None = "region"
    excluded: frozenset[str] = frozenset()
    storage: str = "materialized_view"
    in_scope: bool = True

    def rule(self, table):
        """A pattern, since a rule for one named table refuses to exclude a column it lacks."""
        lines = ["[[tables]]", f'match = "sales.{table}*"', f'storage = "{self.storage}"']
        if self.excluded:
            lines.append(f"exclude_columns = {json.dumps(sorted(self.excluded))}")
        if self.record_type_column:
            lines.append(f'record_type_column = "{self.record_type_column}"')
        return "\n".join([*lines, ""])

    def opens(self, contents):
        column = self.record_type_column
        return self.in_scope and (
            not column or contents.columns.get(column) in ("string", "bigint")
        )


@dataclass(frozen=True)
class Contents:
    """A table at one moment. No id is ever used again, so a row tells which moment it is from."""

    columns: dict[str, str]
    rows: list[dict]

    @classmethod
    def make(cls, columns, serial):
        """All columns hold the same few values, so a grant that strays to another one shows."""

        def cell(row, name):
            value = (row + serial + COLUMNS.index(name)) % 4
            return TYPES[columns[name]](value) if value else None

        rows = [{"id": serial * 10 + n} | {c: cell(n, c) for c in columns} for n in range(5)]
        return cls({"id": "bigint"} | columns, rows)


@dataclass
class Table:
    name: str
    contents: Contents | None = None  # None: not in the catalog
    # Every moment that a copy may still hold, oldest first.
    history: list[Contents] = field(default_factory=list)
    # Every policy that the view may still obey. The last is the deployed one.
    policies: list[Policy] = field(default_factory=lambda: [Policy()])
    # By user: (record-type column, value), or ALL_ROWS.
    grants: dict[str, set[tuple]] = field(default_factory=dict)

    @property
    def policy(self):
        return self.policies[-1]

    @property
    def columns(self):
        return {name: kind for name, kind in self.contents.columns.items() if name != "id"}

    @property
    def served(self):
        return self.contents is not None and self.policy.opens(self.contents)

    def granted(self, user, contents, policy):
        held, column = self.grants.get(user, set()), policy.record_type_column

        def allowed(row):
            value = row[column] if column else self.name
            return ALL_ROWS in held or (value is not None and (column, str(value)) in held)

        return [row for row in contents.rows if allowed(row)]

    def expected(self, user):
        """Once all is settled."""
        rows = self.granted(user, self.contents, self.policy) if self.served else []
        return [{c: v for c, v in row.items() if c not in self.policy.excluded} for row in rows]

    def explains(self, seen, contents, policy):
        """Do all users see just their rows of this moment, and no excluded value?"""

        def masked(row, columns):
            return {c: None if c in hidden else row.get(c, "no such column") for c in columns}

        shown = [row for rows in seen.values() for row in rows]
        # A column stays NULL after its exclusion is lifted, until there is a new copy.
        hidden = policy.excluded | {c for c in COLUMNS if all(r.get(c) is None for r in shown)}
        return policy.opens(contents) and all(
            rows == [masked(row, shown[0]) for row in self.granted(user, contents, policy)]
            for user, rows in seen.items()
        )

    def check(self, seen):
        """Unless the view is closed, one moment and one policy must account for every reader."""
        if not any(seen.values()):
            return
        for age, contents in enumerate(self.history):
            if any(self.explains(seen, contents, policy) for policy in self.policies):
                del self.history[:age]  # a view never goes back in time
                return
        raise AssertionError(f"Nothing allows readers to see {seen}\nof {self}")
