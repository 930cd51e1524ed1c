"""Read the wanted columns of one data file, as Spectrum would."""

import csv
import gzip
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glueshift_sandbox.columns import Column
from glueshift_sandbox.tokens import fold

Arrays = dict[Column, pa.Array]


def read_parquet(data: bytes, columns: Sequence[Column]) -> tuple[int, Arrays]:
    table = pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us").read()
    arrays = pick(table, columns)
    for column, array in arrays.items():
        # https://docs.aws.amazon.com/redshift/latest/dg/c-spectrum-troubleshooting.html
        if _stored_as(array.type) not in ("null", _stored_as(column.arrow_type)):
            raise _incompatible(column, array.type)
    return table.num_rows, arrays


def _incompatible(column: Column, found: pa.DataType) -> ValueError:
    return ValueError(
        f"has an incompatible Parquet schema for column '{'.'.join(column.path)}'. "
        f"Column type: {column.sql_type}, Parquet schema: {found}"
    )


def _stored_as(kind: pa.DataType) -> str:
    """What Parquet makes of a type; those it stores alike can be read as one another."""
    if pa.types.is_dictionary(kind):
        return _stored_as(kind.value_type)
    if pa.types.is_integer(kind):
        return "int64" if kind.bit_width == 64 else "int32"
    if pa.types.is_decimal(kind):
        return f"decimal with scale {kind.scale}"
    if pa.types.is_timestamp(kind):
        return "timestamp"
    return str(kind).removeprefix("large_").removesuffix("_view").replace("string", "binary")


def pick(table: pa.Table, columns: Sequence[Column]) -> Arrays:
    """Find columns by name in any case, leaving out those that the table lacks."""
    top = dict(zip(map(fold, table.column_names), table.columns, strict=True))
    arrays = {}
    for column in columns:
        array = top.get(column.path[0])
        for part in column.path[1:]:
            if array is None or pa.types.is_null(array.type):
                break
            if not pa.types.is_struct(array.type):
                raise _incompatible(column, array.type)
            names = [fold(field.name) for field in array.type]
            array = pc.struct_field(array, [names.index(part)]) if part in names else None
        if array is not None:
            arrays[column] = array
    return arrays


def decode(data: bytes) -> str:
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    return data.decode(errors="replace")


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def read_manifest(data: bytes) -> list[tuple[str, bool]]:
    """The files that a manifest lists, and whether each must exist."""
    try:
        entries = json.loads(data)["entries"]
        return [(entry["url"], entry.get("mandatory", False)) for entry in entries]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError("Parsed manifest is not a valid JSON object.") from error


def read_delimited(
    data: bytes, columns: Sequence[Column], order: list[str], options: Mapping[str, str]
) -> tuple[int, Arrays]:
    """Fields go by position. `options` holds the SerDe's name and all parameters."""
    null: str | None = None
    if "OpenCSVSerde" in options["serde"]:
        rows = list(
            csv.reader(
                io.StringIO(decode(data), newline=""),
                delimiter=options.get("separatorChar", ","),
                quotechar=options.get("quoteChar", '"'),
                escapechar=options.get("escapeChar", "\\").strip('"') or None,
            )
        )
    else:
        null = options.get("serialization.null.format", "\\N")
        rows = [line.split(options.get("field.delim", "\x01")) for line in _lines(decode(data))]
    rows = rows[int(options.get("skip.header.line.count", 0)) :]
    arrays = {}
    for column in columns:
        if len(column.path) == 1:
            at = order.index(column.path[0])
            values = [row[at] if at < len(row) and row[at] != null else None for row in rows]
            arrays[column] = parse(values, column)
    return len(rows), arrays


def read_json(data: bytes, columns: Sequence[Column]) -> tuple[int, Arrays]:
    decoder = json.JSONDecoder(
        parse_float=str,  # A decimal keeps all its digits.
        object_pairs_hook=lambda pairs: {fold(key): value for key, value in pairs},
    )
    rows = [decoder.decode(line) for line in _lines(decode(data)) if line.strip()]
    return len(rows), {c: parse([_leaf(row, c.path) for row in rows], c) for c in columns}


def _leaf(value: Any, path: tuple[str, ...]) -> str | None:
    for part in path:
        value = value.get(part) if isinstance(value, dict) else None
    return value if value is None or isinstance(value, str) else json.dumps(value)


def parse(values: list[str | None], column: Column) -> pa.Array:
    """Text that is not of the column's type reads as NULL, as in Hive."""
    kind = column.arrow_type
    if column.width is None:
        values = [value or None for value in values]
    try:
        return pa.array(values, pa.string()).cast(kind)
    except pa.ArrowInvalid:
        parsed = {value: _parse_one(value, kind) for value in set(values)}
        return pa.array([parsed[value] for value in values], kind)


def _parse_one(value: str | None, kind: pa.DataType) -> Any:
    for first in (kind, pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            return pa.array([value], pa.string()).cast(first).cast(kind, safe=False)[0].as_py()
        except pa.ArrowInvalid:
            if not pa.types.is_timestamp(kind):
                break
    return None
