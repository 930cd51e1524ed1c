"""`[[tables]]` rules, and the one policy that all the rules matching a table add up to."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from glueshift.column_patterns import is_pattern, unquoted
from glueshift.config.copying import ALWAYS, Keep, read_copy, read_keep, read_max_source_size
from glueshift.errors import InvalidInputError
from glueshift.inputs import Section
from glueshift.masks import Mask
from glueshift.protection import Restrictions
from glueshift.row_filter import MAX_FILTER_COLUMNS, Parent, RowFilter
from glueshift.table_names import TableName, TablePattern
from glueshift.text import digest

T = TypeVar("T")

MATERIALIZED_VIEW = "materialized_view"
TABLE = "table"

_PLAIN_CASTS = frozenset(
    {"smallint", "integer", "bigint", "real", "double precision", "boolean"}
    | {"date", "timestamp", "timestamptz"}
)
# https://docs.aws.amazon.com/redshift/latest/dg/c_Supported_data_types.html
_MAX_WIDTH = {"char": 4096, "varchar": 65535}


class Rule(NamedTuple):
    """One `[[tables]]` entry. None means that the rule says nothing on the matter."""

    match: TablePattern
    skipped: tuple[TablePattern, ...]
    rows: RowFilter | None
    exclude_columns: frozenset[str]
    columns: frozenset[str] | None
    struct_fields: frozenset[str]
    masks: frozenset[tuple[str, Mask]]
    guarded: bool
    bare_columns: frozenset[str]
    field_ids: frozenset[tuple[str, int]]
    casts: dict[str, str]
    storage: str | None
    sort_key: tuple[str, ...] | None
    dist_key: str | None
    long_running: bool | None
    max_age: int | None
    min_refresh_interval: int | None
    copy: str | None
    max_source_size: int | None
    keep: Keep | None

    def skips(self, name: TableName) -> bool:
        return any(pattern.matches(name) for pattern in self.skipped)

    @property
    def mentioned(self) -> set[str]:
        """Columns that the rule wants to see or tune."""
        return {
            *(self.columns or ()),
            *self.struct_fields,
            *self.bare_columns,
            *self.casts,
            *(self.sort_key or ()),
            *filter(None, [self.dist_key]),
        }


@dataclass(frozen=True)
class Policy:
    in_scope: bool
    max_age: int
    min_refresh_interval: int
    restrictions: Restrictions = field(default_factory=Restrictions)
    casts: dict[str, str] = field(default_factory=dict)
    storage: str = MATERIALIZED_VIEW
    sort_key: tuple[str, ...] = ()
    dist_key: str | None = None
    long_running: bool = False
    copy: str = ALWAYS
    max_source_size: int | None = None
    keep: Keep | None = None
    # A pattern spans tables with different columns. A rule for one table knows its columns, so a
    # name in it that the table lacks is a typo or a rename.
    must_exclude: frozenset[str] = frozenset()
    must_mask: frozenset[str] = frozenset()
    expected: frozenset[str] = frozenset()
    conflicts: tuple[str, ...] = ()
    followed: frozenset[str] = frozenset()  # its columns that children have as their parent's key

    @property
    def compared(self) -> tuple[str, ...]:
        """The columns whose values decide who sees a row, of this table or of a child."""
        return tuple(sorted({*self.restrictions.rows.columns, *self.followed}))

    def under_review(self, approved: Mapping[str, str]) -> "Policy":
        stricter = replace(self.restrictions, approved=approved, recast=frozenset(self.casts))
        return replace(self, restrictions=stricter)

    @cached_property
    def digest(self) -> str:
        """Stored in the ledger, and a table is loaded again when it differs.

        So these keys never change, and one that is added is left out while it has its default.
        """
        restrictions = self.restrictions
        added = {
            "filter": not restrictions.rows.column and restrictions.rows.stored,
            "followed": sorted(self.followed),
            "guarded": restrictions.guarded,
            "bare": sorted(restrictions.bare),
            "field_ids": sorted(restrictions.ids),
            "masks": sorted(restrictions.masks),
            "must_mask": sorted(self.must_mask),
            "approved": restrictions.approved is not None and [restrictions.approved],
            "copy": self.copy != ALWAYS and self.copy,
            "max_source_size": self.max_source_size is not None and [self.max_source_size],
            "keep": self.keep,
            # The first release took these literally, so its views must be tightened.
            "patterns": sorted(
                c for c in restrictions.excluded if is_pattern(c) or unquoted(c) != c
            ),
        }
        return digest(
            {
                "in_scope": self.in_scope,
                "max_age": self.max_age,
                "min_refresh_interval": self.min_refresh_interval,
                "record_type_column": restrictions.rows.column,
                "excluded": sorted(restrictions.excluded),
                "allow_lists": restrictions.allow_lists,
                "struct_fields": sorted(restrictions.struct_fields),
                "casts": self.casts,
                "storage": self.storage,
                "sort_key": self.sort_key,
                "dist_key": self.dist_key,
                "long_running": self.long_running,
                "must_exclude": sorted(self.must_exclude),
                "expected": sorted(self.expected),
                "conflicts": self.conflicts,
                **{key: value for key, value in added.items() if value},
            }
        )


def merge(rules: list[Rule], defaults: Policy) -> Policy:
    """The order of the rules never matters: restrictions add up, and disagreement is a conflict."""
    if not rules:
        return defaults
    conflicts: list[str] = []

    def agreed(key: str, said: Iterable[T | None], default: T) -> T:
        values = {value for value in said if value is not None}
        if len(values) > 1:
            conflicts.append(f"{key} ({' or '.join(sorted(map(repr, values)))})")
        return values.pop() if len(values) == 1 else default

    named = [rule for rule in rules if rule.match.names_one_table]
    allow_lists = {tuple(sorted(rule.columns)) for rule in rules if rule.columns is not None}
    cast_columns = sorted({column for rule in rules for column in rule.casts})
    filters = {str(rule.rows): rule.rows for rule in rules if rule.rows}
    rows = next(iter(filters.values())) if len({r.rows for r in rules} - {None}) == 1 else None
    if filters and not rows:
        lone = all(rule.rows.column for rule in rules if rule.rows)
        key = "record_type_column" if lone else "record_type_columns or follows"
        conflicts.append(f"{key} ({' or '.join(sorted(map(repr, filters)))})")
    policy = replace(
        defaults,
        restrictions=Restrictions(
            rows or RowFilter(),
            excluded=frozenset(c for rule in rules for c in rule.exclude_columns),
            allow_lists=tuple(sorted(allow_lists)),
            struct_fields=frozenset(f for rule in rules for f in rule.struct_fields),
            ids=frozenset(pair for rule in rules for pair in rule.field_ids),
            guarded=any(rule.guarded for rule in rules),
            bare=frozenset(c for rule in rules for c in rule.bare_columns),
            masks=frozenset(pair for rule in rules for pair in rule.masks),
        ),
        casts={
            column: agreed(f"casts.{column}", (rule.casts.get(column) for rule in rules), "")
            for column in cast_columns
        },
        # A deployment turns to tables when no materialized view can be read, so no rule undoes it.
        storage=TABLE
        if defaults.storage == TABLE
        else agreed("storage", (r.storage for r in rules), defaults.storage),
        sort_key=agreed("sort_key", (r.sort_key for r in rules), defaults.sort_key),
        dist_key=agreed("dist_key", (r.dist_key for r in rules), None),
        long_running=agreed("long_running", (r.long_running for r in rules), defaults.long_running),
        max_age=agreed("max_age", (r.max_age for r in rules), defaults.max_age),
        min_refresh_interval=agreed(
            "min_refresh_interval",
            (r.min_refresh_interval for r in rules),
            defaults.min_refresh_interval,
        ),
        copy=agreed("copy", (r.copy for r in rules), defaults.copy),
        max_source_size=agreed(
            "max_source_size", (r.max_source_size for r in rules), defaults.max_source_size
        ),
        keep=agreed("keep", (r.keep for r in rules), None),
        must_exclude=frozenset(
            c for rule in named for c in rule.exclude_columns if not is_pattern(c)
        ),
        must_mask=frozenset(c for rule in named for c, _ in rule.masks if not is_pattern(c)),
        expected=frozenset(c for rule in named for c in rule.mentioned),
    )
    return replace(policy, conflicts=tuple(conflicts))


def inherit(policy: Policy, own: list[Rule], others: list[Rule]) -> Policy:
    """Also hide what `others` do: the rules of a table whose values this one may repeat."""
    if not others:
        return policy
    restrictions = policy.restrictions
    allow_lists = set(restrictions.allow_lists)
    # The likeness may be chance, so a list of columns that is meant for this very table stands.
    if not any(rule.columns and rule.match.names_one_table for rule in own):
        allow_lists.update(tuple(sorted(rule.columns)) for rule in others if rule.columns)
    excluded = restrictions.excluded.union(*(rule.exclude_columns for rule in others))
    masks = restrictions.masks.union(*(rule.masks for rule in others))
    stricter = replace(
        restrictions, excluded=excluded, allow_lists=tuple(sorted(allow_lists)), masks=masks
    )
    return replace(policy, restrictions=stricter)


def read_rule(section: Section) -> Rule:
    def columns(key: str) -> tuple[str, ...]:
        return tuple(name.lower() for name in section.texts(key, ()))

    def column(key: str) -> str | None:
        name = section.optional_text(key)
        return name and name.lower()

    def duration(key: str) -> int | None:
        return section.duration(key) if section.has(key) else None

    rule = Rule(
        match=section.parsed("match", TablePattern.parse),
        skipped=tuple(
            section.parsed("except", TablePattern.parse, text)
            for text in section.texts("except", ())
        ),
        rows=_read_filter(section),
        exclude_columns=frozenset(columns("exclude_columns")),
        columns=frozenset(columns("columns")) if section.has("columns") else None,
        struct_fields=frozenset(columns("struct_fields")),
        masks=frozenset(
            (name.lower(), section.parsed("masks", _parse_mask, text))
            for name, text in section.mapping("masks").items()
        ),
        field_ids=frozenset((name.lower(), n) for name, n in section.numbers("field_ids").items()),
        guarded=section.flag("guarded"),
        bare_columns=frozenset(columns("bare_columns")),
        casts={
            name.lower(): section.parsed("casts", _parse_cast, text)
            for name, text in section.mapping("casts").items()
        },
        storage=(
            section.choice("storage", (MATERIALIZED_VIEW, TABLE))
            if section.has("storage")
            else None
        ),
        sort_key=columns("sort_key") or None,
        dist_key=column("dist_key"),
        long_running=section.flag("long_running") if section.has("long_running") else None,
        max_age=duration("max_age"),
        min_refresh_interval=duration("min_refresh_interval"),
        copy=read_copy(section),
        max_source_size=read_max_source_size(section),
        keep=section.nested("keep", read_keep) if section.has("keep") else None,
    )
    if rule.columns is not None and not rule.columns:
        raise section.error("columns is empty. List the columns to show, or remove the key.")
    if rule.field_ids and not rule.match.names_one_table:
        raise section.error(
            "field_ids belongs to one table, but match is a pattern. Give it a rule of its own."
        )
    if len(rule.casts) < len(section.mapping("casts")):
        raise section.error("casts names a column twice, in different case. Keep one.")
    if rule.sort_key and len(set(rule.sort_key)) < len(rule.sort_key):
        raise section.error("sort_key names a column twice. Keep one.")
    return rule


def _read_filter(section: Section) -> RowFilter | None:
    keys = ("record_type_column", "record_type_columns", "follows")
    given = [key for key in keys if section.has(key)]
    if len(given) > 1:
        raise section.error(f"{' and '.join(given)} each say how rows are filtered. Keep one.")
    if not given:
        return None
    if given == ["follows"]:
        return section.nested("follows", _read_follows)
    (key,) = given
    listed = section.texts(key) if key == "record_type_columns" else [section.text(key)]
    columns = [name.lower() for name in listed]
    if not 0 < len(columns) == len(set(columns)) <= MAX_FILTER_COLUMNS:
        raise section.error(f"{key} must list 1 to {MAX_FILTER_COLUMNS} different columns.")
    if any(name.endswith(" ") for name in columns):
        raise section.error(f"{key} ends in a space, which Redshift ignores. Remove it.")
    return RowFilter.of(*columns)


def _read_follows(section: Section) -> RowFilter:
    table, on = section.parsed("table", TableName.parse), section.text("on").lower()
    return RowFilter((on,), Parent(table, section.text("parent_column", on).lower()))


def _parse_mask(text: str) -> Mask:
    try:
        return Mask(text.lower())
    except ValueError:
        raise InvalidInputError(f"{text!r} is not a mask. Use one of {', '.join(Mask)}.") from None


def _parse_cast(text: str) -> str:
    """One spelling for each type, so that rules which mean the same do not conflict."""
    cast = re.sub(r" ?([(),]) ?", r"\1", " ".join(text.lower().split()))
    if (plain := "integer" if cast == "int" else cast) in _PLAIN_CASTS:
        return plain
    if sized := re.fullmatch(r"(char|varchar)\(([0-9]{1,9})\)", cast):
        kind, width = sized[1], int(sized[2])
        if not 1 <= width <= _MAX_WIDTH[kind]:
            raise InvalidInputError(f"{text!r} must be 1 to {_MAX_WIDTH[kind]} bytes wide.")
        return f"{kind}({width})"
    if number := re.fullmatch(r"(?:decimal|numeric)\(([0-9]{1,9}),([0-9]{1,9})\)", cast):
        precision, scale = int(number[1]), int(number[2])
        if not 1 <= precision <= 38 or scale > min(precision, 37):
            raise InvalidInputError(
                f"{text!r} needs a precision of 1 to 38, and a scale no larger, up to 37."
            )
        return f"decimal({precision},{scale})"
    raise InvalidInputError(
        f"{text!r} is not a type to cast to. Use smallint, integer, bigint, real, double "
        "precision, boolean, date, timestamp, timestamptz, char(n), varchar(n) or decimal(p,s)."
    )
