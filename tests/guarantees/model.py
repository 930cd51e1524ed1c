"""What each reader may see, worked out from the guarantees alone. It imports nothing it checks.

`contents.py` is the model's lake, `grants.py` its permissions and `policy.py` its rules.
"""

import re
from dataclasses import dataclass, field

from tests.guarantees.contents import Contents
from tests.guarantees.grants import ALL_ROWS, ANY
from tests.guarantees.masking import CLEAR, MASKS, masked
from tests.guarantees.policy import Policy


@dataclass
class Table:
    name: str
    iceberg: bool = False
    contents: Contents | None = None  # None: not in the catalog
    history: dict[int, Contents] = field(default_factory=dict)  # every moment, by its serial
    # That of the last deploy to report success. A failed one may only have taken something away.
    policy: Policy = field(default_factory=Policy)
    closed: bool = False
    hash_key: str = ""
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
        policy, contents = self.policy, self.contents
        forms = {label: policy.form(label, contents, held) for label in policy.shown(contents)}
        return self.in_forms(self.granted(held, contents, keys), forms)

    def in_forms(self, rows, forms):
        return [
            {n: masked(row[n], form, self.hash_key) for n, form in forms.items()} for row in rows
        ]

    def check(self, view, seen, held, offers):
        """Unless the view shows nothing, one moment must account for what every user gets.

        Each of `offers` has the keys that each user sees in one view of the parent. A child goes
        by one of them, or else by none.
        """
        everything = [row for rows in seen.values() for row in rows]
        if not everything:
            return
        for user, rows in seen.items():
            leaked = self._secrets_in(rows, held[user])
            assert not leaked, f"{view} shows {user} the secrets {sorted(leaked)} in {rows[0]}"

        contents = self.moment_of(everything)
        assert contents.serial >= self.newest_seen.get(view, 0), f"{view} went back in time"
        self.newest_seen[view] = contents.serial
        # A column may read NULL: it stays so after its exclusion is lifted, until a new copy.
        labels = filled(everything)
        shown = self.policy.shown(contents, settled=False)
        assert set(labels) <= set(shown), f"{view} shows {labels}, and may show {shown}"
        got = {user: _ids(rows) for user, rows in seen.items()}
        allowed = [
            {u: _ids(self.granted(held[u], contents, keys.get(u, ()))) for u in seen}
            for keys in [*offers, {}]
        ]
        assert got in allowed, f"{view} gives {got}, not one of {allowed}"
        for user, rows in seen.items():
            for label in labels:
                self._check_form(f"{view} gives {user}", rows, label, contents, held[user])

    def _check_form(self, who, rows, label, contents, held):
        """A mask that was lifted may linger, but one that was changed gives way at once."""
        form = self.policy.form(label, contents, held)
        got, ids = [row[label] for row in rows], _ids(rows)
        clear = [row[label] for row in contents.rows if row["id"] in ids]
        forms = (CLEAR, *MASKS) if form == CLEAR else (form, "null")
        allowed = ([masked(value, one, self.hash_key) for value in clear] for one in forms)
        assert got in allowed, f"{who} {got} as {label}, not {clear} as {form}"

    def _secrets_in(self, rows, held):
        """The values, of any moment, that this user may get under no name and inside no text."""
        marks = set(re.findall(r"\b9\d{9}\b", str([[*row.values()] for row in rows])))
        secrets = set()
        for serial in self.history.keys() & set(map(Contents.serial_of_mark, marks)):
            policy, contents = self.policy, self.history[serial]
            shown = policy.shown(contents, settled=False)
            clear = [label for label in shown if policy.form(label, contents, held) == CLEAR]
            secrets.update(contents.marks_outside(clear))
        return marks & secrets


def _ids(rows):
    return [row["id"] for row in rows]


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


def projected(rows, labels):
    return [{label: row.get(label, "no such column") for label in labels} for row in rows]


def filled(rows):
    """The columns that hold a value somewhere."""
    return sorted({label for row in rows for label, value in row.items() if value is not None})
