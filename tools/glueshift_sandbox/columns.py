"""The columns that Spectrum shows for a table, and their types.

https://docs.aws.amazon.com/redshift/latest/dg/r_CREATE_EXTERNAL_TABLE.html
https://docs.aws.amazon.com/redshift/latest/dg/querying-iceberg-supported-data-types.html
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyiceberg.types import IcebergType, StructType

from glueshift_sandbox.tokens import fold

_SCALARS = {
    "tinyint": ("SMALLINT", pa.int16()),
    "smallint": ("SMALLINT", pa.int16()),
    "int": ("INTEGER", pa.int32()),
    "integer": ("INTEGER", pa.int32()),
    "bigint": ("BIGINT", pa.int64()),
    "float": ("REAL", pa.float32()),
    "double": ("DOUBLE PRECISION", pa.float64()),
    "boolean": ("BOOLEAN", pa.bool_()),
    "date": ("DATE", pa.date32()),
    "timestamp": ("TIMESTAMP", pa.timestamp("us")),
    "binary": ("VARBYTE", pa.binary()),
}
_ALIASES = {
    "string": "varchar(16383)",
    "varchar": "varchar(256)",  # r_Character_types.html
    "decimal": "decimal(10,0)",
    "real": "float",
    "doubleprecision": "double",
    "long": "bigint",  # Documented for Iceberg, and assumed for other tables.
}
_ICEBERG_AS_GLUE = {"string": "varchar(16384)", "timestamptz": "timestamp"}


@dataclass(frozen=True)
class Column:
    """A scalar column, or a leaf of a struct."""

    path: tuple[str, ...]
    sql_type: str
    arrow_type: pa.DataType
    width: int | None = None  # in bytes, for text


def glue_columns(path: tuple[str, ...], glue_type: str) -> Iterator[Column]:
    """The column itself, the leaves of a struct, or nothing for any other type."""
    if struct := re.fullmatch(r"(?is)\s*struct\s*<(.*)>\s*", glue_type):
        for name, field_type in _fields(struct[1]):
            yield from glue_columns((*path, fold(name)), field_type)
        return
    name = "".join(glue_type.lower().split())
    name = _ALIASES.get(name, name)
    if name in _SCALARS:
        yield Column(path, *_SCALARS[name])
    elif text := re.fullmatch(r"(?:var)?char\(([1-9]\d*)\)", name):
        yield Column(path, name.upper(), pa.string(), int(text[1]))
    elif number := re.fullmatch(r"(?:decimal|numeric)\((\d+)(?:,(\d+))?\)", name):
        precision, scale = int(number[1]), int(number[2] or 0)
        if 1 <= precision <= 38 and scale <= precision:
            yield Column(path, f"DECIMAL({precision},{scale})", pa.decimal128(precision, scale))


def _fields(body: str) -> Iterator[tuple[str, str]]:
    fields, depth = [""], 0
    for piece in re.findall(r"(?s)`[^`]*`|.", body):
        depth += (piece in ("<", "(")) - (piece in (">", ")"))
        if piece == "," and depth == 0:
            fields.append("")
        else:
            fields[-1] += piece
    for field in fields:
        if match := re.fullmatch(r"(?s)\s*(?:`((?:[^`]|``)*)`|([^:]+?))\s*:(.*)", field):
            yield match[2] or match[1].replace("``", "`"), match[3]


def iceberg_columns(path: tuple[str, ...], kind: IcebergType, version: int) -> Iterator[Column]:
    if isinstance(kind, StructType):
        for field in kind.fields:
            yield from iceberg_columns((*path, fold(field.name)), field.field_type, version)
    elif str(kind) == "timestamptz" and version >= 3:
        # https://docs.aws.amazon.com/redshift/latest/dg/iceberg-v3-features.html
        yield Column(path, "TIMESTAMPTZ", pa.timestamp("us", "UTC"))
    else:
        yield from glue_columns(path, _ICEBERG_AS_GLUE.get(str(kind), str(kind)))
