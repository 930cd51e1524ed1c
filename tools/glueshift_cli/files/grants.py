"""The grants file: from CSV to the rows of a payload, and back."""

import csv
import io
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import cast

from glueshift.access.bulk import MAX_ROWS, Faults, too_many
from glueshift.access.model import near_match, parse_scope
from glueshift.access.requests import HOLDER_KEYS, NEVER, holder_fault
from glueshift.errors import InvalidInputError
from glueshift_cli.files.dates import iso_spelling
from glueshift_cli.files.spreadsheet import read_cell, read_rows
from glueshift_cli.remote import Json

_ALWAYS_EXPORTED = ("user", "table", "record_type", "all_rows", "group", "record_type_column")
COLUMNS = (*_ALWAYS_EXPORTED, "role", "db_group", "everyone", "any", "expires_at")

# Each filter column has a column of its own, so that a cell is one value and has no syntax.
_WHERE = "where:"
_WHERE_HEADING = re.compile(r"where\s*[:. ](.*)", re.IGNORECASE | re.DOTALL)
_NOTE = "(note)"
_HEADINGS = {column.replace("_", ""): column for column in COLUMNS} | dict.fromkeys(
    ("comment", "comments", "note", "notes", "remarks", "description", "reason", "ticket"), _NOTE
)
# Spreadsheets write TRUE and FALSE in the language of whoever saved the file.
_TRUE = "true yes y 1 x wahr vrai verdadero verdadeiro vero waar sant sand sann tosi prawda pravda"
_FALSE = "false no n 0 falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda"
_FLAGS = {
    **dict.fromkeys([*_TRUE.split(), "igaz", "doğru", "истина"], True),
    **dict.fromkeys([*_FALSE.split(), "hamis", "yanliş", "ложь"], False),
}


def read_grants(file: Path) -> list[Json]:
    """Checks all that can be checked without the deployment. `-` is standard input."""
    (header_line, header), *rows = _read_table(file)
    if len(rows) > MAX_ROWS:
        raise too_many(len(rows))
    columns = _columns(header_line, header)
    read_value = cache(_read_value)  # most cells repeat
    grants, faults = [], Faults()
    for line, cells in rows:
        if cells == header or _is_comment(cells):
            continue
        try:
            _check_width(columns, cells)
            grants.append(_grant(line, columns, cells, read_value))
        except InvalidInputError as error:
            faults.add(line, f"line {line}: {error}")
    faults.check()
    return grants


def export_grants(grants: list[Json]) -> tuple[list[str], list[list[str]]]:
    """Headers and rows for `print_csv`, from what the `list` action returns."""
    cells = list(map(_cells, grants))
    used = {column for row in cells for column in row}
    # Without expires_at, a line of three cells can be added to the file by hand.
    headers = [column for column in COLUMNS if column in used or column in _ALWAYS_EXPORTED]
    at = sum(column not in ("any", "expires_at") for column in headers)
    headers[at:at] = sorted(used.difference(COLUMNS))
    return headers, sorted([row.get(column, "") for column in headers] for row in cells)


def _cells(grant: Json) -> dict[str, str]:
    """Those that are not blank."""
    cells = {key: "true" if v is True else v for key in COLUMNS if (v := grant.get(key))}
    for column, value in (grant.get("where") or {}).items():
        name = _spell_name(column)
        if value is not None:
            cells[_WHERE + name] = value
        else:
            cells["any"] = f"{cells['any']}, {name}" if "any" in cells else name
    return cells


def _spell_name(column: str) -> str:
    return column if re.fullmatch(r"\w+", column) else '"' + column.replace('"', '""') + '"'


@lru_cache(maxsize=1024)
def _read_names(text: str) -> list[str]:
    """Columns with commas between them. One in double quotes may hold any character."""
    try:
        names = next(csv.reader([text], skipinitialspace=True, strict=True))
    except csv.Error:
        names = []
    if not names or not all(map(str.strip, names)):
        raise InvalidInputError(f"{text!r:.80} does not name columns. Write it like region.")
    return [name.lower().rstrip() for name in names]


def _read_table(file: Path) -> list[tuple[int, list[str]]]:
    """The header and the rows, stopping at the first row too many."""
    piped = str(file) == "-"
    name = "standard input" if piped else file
    try:
        with _standard_input() if piped else file.open("rb") as stream:
            if not stream.peek(1):
                raise InvalidInputError("it is empty. Start with the line user,table,record_type.")
            table = list(islice(read_rows(stream, _is_header, _is_grant), MAX_ROWS + 2))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {name}: {error.strerror}.") from error
    except InvalidInputError as error:
        raise InvalidInputError(f"{name}: {error}") from error
    if not table:
        raise InvalidInputError(
            f"{name}: found no header that names the columns user (or group) and table. "
            "Start with the line user,table,record_type."
        )
    return table


def _standard_input() -> io.BufferedReader:
    return io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))


def _heading(cell: str) -> str | None:
    return _HEADINGS.get(re.sub(r"[\W_]", "", cell.lower()))


def _where_heading(cell: str) -> str | None:
    if not (found := _WHERE_HEADING.fullmatch(cell)):
        return None
    name, *more = _read_names(read_cell(found[1]))
    if more:
        raise InvalidInputError(f"{cell!r:.80} names several columns. Give each its own heading.")
    return _WHERE + name


def _is_grant(header: list[str], cells: list[str]) -> bool:
    """Tells a grant from a title: it has something like DB.TABLE under `table`, and more beside."""
    tables = (
        cell for heading, cell in zip(header, cells, strict=False) if heading.lower() == "table"
    )
    return sum(map(bool, cells)) > 1 and any(re.fullmatch(r"[^\d\s]\S*\.\S.*", t) for t in tables)


def _is_header(cells: list[str]) -> bool:
    # Any two known names, so that a misspelt third is reported as such.
    return len(set(map(_heading, cells)).intersection(COLUMNS)) >= 2


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not "".join(cells[1:]).strip()


def _columns(line: int, header: list[str]) -> list[str]:
    """Each cell's column, which is empty where it has no heading."""
    columns: list[str] = []
    faults = Faults()
    for cell in map(str.strip, header):
        try:
            column = _heading(cell) or _where_heading(cell) or ""
        except InvalidInputError as error:
            faults.add(line, f"line {line}: {error}")
            continue
        if cell and not column:
            known = f" The columns are {', '.join(COLUMNS)}, {_WHERE}COLUMN and note."
            hint = near_match(cell, COLUMNS) or known
            faults.add(line, f"line {line}: unknown column {cell!r:.80}.{hint}")
        elif column not in ("", _NOTE) and column in columns:
            faults.add(line, f"line {line}: the column {column} is there twice. Keep one.")
        columns.append(column)
    faults.check()
    for either in (HOLDER_KEYS, ("table",), ("record_type", "all_rows", "any", _WHERE)):
        if not any(re.sub(":.*", ":", column, flags=re.DOTALL) in either for column in columns):
            faults.add(line, f"line {line}: the header has no column {either[0]}. Add it.")
    faults.check()
    return columns


def _check_width(columns: list[str], cells: list[str]) -> None:
    if len(cells) < len(columns) and "expires_at" in columns[len(cells) :]:
        raise InvalidInputError(
            f"has {len(cells)} of {len(columns)} cells, and ends before expires_at. "
            "Add the missing cells, even if they are blank."
        )
    # An unquoted `EU,West` would grant EU, and push West into the note.
    if len(cells) > len(columns) and columns[-1] == _NOTE and cells[len(columns) - 1].strip():
        raise InvalidInputError(
            f"has {len(cells)} cells, but the header has {len(columns)}. "
            "Put quotes around a value that holds the separator."
        )


def _grant(
    line: int, columns: list[str], cells: list[str], read_value: Callable[[str, str], str | bool]
) -> Json:
    grant: Json = {"line": line}
    for column, cell in zip_longest(columns, cells, fillvalue=""):
        if cell and column != _NOTE and (value := read_value(column, cell)):
            if column.startswith(_WHERE):
                grant.setdefault("where", {})[column.removeprefix(_WHERE)] = [value]
            else:
                grant[column] = _read_names(str(value)) if column == "any" else value
    if "table" not in grant:
        raise InvalidInputError("table is blank. Fill it in, and use the header's separator.")
    if len(holders := [key for key in HOLDER_KEYS if key in grant]) != 1:
        raise InvalidInputError(holder_fault(holders))
    _check_rows(grant, columns)
    return grant


def _check_rows(grant: Json, columns: list[str]) -> None:
    if "where" in grant or "any" in grant:
        if other := next(
            (k for k in ("record_type", "record_type_column", "all_rows") if k in grant), None
        ):
            raise InvalidInputError(f"{other} must be blank in a row that fills where or any.")
    elif "all_rows" not in grant and "record_type" not in grant:
        if where := [column for column in columns if column.startswith(_WHERE)]:
            raise InvalidInputError(
                f"{where[0]} and the like are blank, which never means all rows. "
                "Fill in those of the table, or record_type, or set all_rows to true."
            )
        raise InvalidInputError(
            "record_type is blank, which never means all rows. Fill it in, or set all_rows to true."
        )
    if "all_rows" in grant and ("record_type" in grant or "record_type_column" in grant):
        raise InvalidInputError(
            "all_rows is true, so record_type and record_type_column must be blank."
        )


def _read_value(column: str, cell: str) -> str | bool:
    if not column and cell.strip():
        raise InvalidInputError(
            f"{cell!r:.80} is under no heading. Name its column, or put quotes around a value "
            "that holds the separator."
        )
    try:
        if column == "expires_at":
            return _expiry(cell)
        value = read_cell(cell)
        if value and column == "table":
            parse_scope(value)
        return _flag(value) if value and column in ("all_rows", "everyone") else value
    except InvalidInputError as error:
        raise InvalidInputError(f"{column}: {error}") from error


def _expiry(cell: str) -> str:
    if not cell.strip():
        return ""
    with suppress(InvalidInputError):  # what is wrong with a date is best said of dates
        cell = read_cell(cell)
    return NEVER if cell.lower() == NEVER else iso_spelling(cell.removeprefix("'"))


def _flag(value: str) -> bool:
    if value.lower() not in _FLAGS:
        raise InvalidInputError(f"{value!r:.80} is neither true nor false. Write one of those.")
    return _FLAGS[value.lower()]
