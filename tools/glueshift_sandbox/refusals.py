"""SQL that PostgreSQL accepts and Redshift does not.

Unless a rule says otherwise, its source is one of the three lists under
https://docs.aws.amazon.com/redshift/latest/dg/c_redshift-and-postgres-sql.html, or the absence of
the clause from the statement's grammar in the same guide.
"""

import re

from glueshift_sandbox.tokens import Relation, Statement, statements

# https://docs.aws.amazon.com/redshift/latest/dg/r_names.html
SYSTEM_COLUMNS = frozenset({"oid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
CREATE_TABLE = r"CREATE (?:(?:LOCAL|TEMP|TEMPORARY) )*TABLE"
CREATE_VIEW = r"CREATE (?:OR REPLACE )?VIEW"
CREATE_COPY = r"CREATE MATERIALIZED VIEW"

_TABLE_DDL = rf"^(?:{CREATE_TABLE}|ALTER TABLE)"
_TYPES = r"(?:SMALL|BIG)?SERIAL[248]?|UUID|JSONB?|BYTEA|XML|MONEY|(?:INT[48]|NUM|TS|TSTZ|DATE)RANGE"
_COLUMN = r"(?:[(,]|ADD(?: COLUMN)?)"
_RULES = {
    "this kind of object": r"^(?:CREATE|ALTER|DROP) (?:OR REPLACE |UNIQUE |TEMP )?"
    r"(?:INDEX|SEQUENCE|TRIGGER|TABLESPACE|FOREIGN|TYPE|DOMAIN|POLICY|EXTENSION|RULE)",
    "CHECK and exclusion constraints": rf"{_TABLE_DDL} .* (?:CHECK \(|EXCLUDE (?:USING|\())",
    "inheritance, partitioning and tablespaces": rf"{_TABLE_DDL} .* "
    r"(?:INHERITS|PARTITION OF|PARTITION BY (?:RANGE|LIST|HASH) \(|TABLESPACE)",
    "VALUES as a table": r"^VALUES|(?:FROM|JOIN|USING|IN|AS|,) \( VALUES",
    # The leader node has arrays, which sqlalchemy-redshift uses to list constraints.
    "arrays and row constructors": r"ARRAY (?:\[(?! .* SVV_EXTERNAL_COLUMNS )|\( SELECT)"
    r"|\[ \]|ROW \(",
    "locale collations": r'COLLATE "',
    "this data type": rf":: (?:{_TYPES})|^(?=.*CAST \( ).* AS (?:{_TYPES}) \)"
    rf"|{_TABLE_DDL} (?:(?!SELECT )\S+ )*{_COLUMN} (?!COLUMN )\S+ (?:{_TYPES}|NAME|OID)",
    "this function": r"(?:PG_(?:TRY_)?ADVISORY_\w+|STRING_AGG|ARRAY_AGG|GENERATE_SERIES|UNNEST"
    r"|FORMAT|OVERLAY|REGEXP_MATCHES|REGEXP_SPLIT_TO_\w+|QUOTE_NULLABLE|PG_SLEEP|ENCODE"
    r"|CLOCK_TIMESTAMP|TXID_\w+|TO_REGCLASS|HASHTEXT|NEXTVAL) \(",
    "IS DISTINCT FROM": r"IS (?:NOT )?DISTINCT FROM",
    "savepoints": r"^(?:SAVEPOINT|RELEASE|ROLLBACK (?:\w+ )?TO)",
    "LOCK with a mode or NOWAIT": r"^LOCK .* (?:MODE|NOWAIT)(?= $)",
    "this clause on a materialized view": r"^CREATE OR REPLACE MATERIALIZED"
    rf"|^{CREATE_COPY} (?:IF NOT EXISTS|.* (?:LIMIT|OFFSET))"
    r"|^(?:CREATE|REFRESH) MATERIALIZED VIEW (?:CONCURRENTLY|.* WITH (?:NO )?DATA)"
    r"|^ALTER MATERIALIZED VIEW .* (?:RENAME|OWNER TO|SET SCHEMA)",
    "COMMENT ON MATERIALIZED VIEW": r"^COMMENT ON MATERIALIZED",
    "view options": rf"^{CREATE_VIEW} (?:(?:(?!AS )\S+ )+WITH \(|.* CHECK OPTION)",
    "MERGE with WITH or a conditional arm": r"^WITH .* MERGE INTO|WHEN (?:NOT )?MATCHED AND",
    "ON CONFLICT": r"ON CONFLICT",
    "RETURNING": r"^(?:INSERT|UPDATE|DELETE|MERGE|WITH) .* RETURNING",
    "row locks": r"FOR (?:NO KEY |KEY )?(?:UPDATE|SHARE)|SKIP LOCKED",
    "DISTINCT ON": r"DISTINCT ON",
    "FILTER": r"\) FILTER \( WHERE",
    "LATERAL": r"(?:FROM|JOIN|,) LATERAL",
    "this statement": r"^(?:DO|LISTEN|UNLISTEN|NOTIFY|ALTER VIEW"
    r"|(?:SET|RESET) (?:LOCAL |SESSION )?ROLE)",
    "data-modifying WITH queries": r"AS \( (?:INSERT|UPDATE|DELETE)",
    "ADD COLUMN IF NOT EXISTS": r"ADD (?:COLUMN )?IF NOT EXISTS",
    "lock_timeout": r"^(?:SET|RESET|SHOW) (?:LOCAL |SESSION )?LOCK_TIMEOUT",
}
# https://docs.aws.amazon.com/redshift/latest/dg/c_SQL_functions_leader_node_only.html
_LEADER_ONLY = (
    r"CURRENT_SCHEMAS?|CURRENT_TIMESTAMP|LOCALTIME(?:STAMP)?"
    r"|(?:HAS_\w+_PRIVILEGE|SUBSTR|NOW|AGE) \("
)


class Refusal(Exception):  # noqa: N818
    """An error for the client to get in place of a statement's result."""

    def __init__(self, sqlstate: str, message: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.message = message
        self.detail = detail


def refusal(sql: str) -> str | None:
    """Why Redshift would refuse `sql`, as far as its text alone can tell."""
    return next(filter(None, map(reason_to_refuse, statements(sql))), None)


def reason_to_refuse(statement: Statement) -> str | None:
    for feature, pattern in _RULES.items():
        for start, end in statement.find(pattern):
            near = " ".join(token.text for token in statement.tokens[max(start, end - 3) : end])
            return f"Redshift does not support {feature} (near {near})"
    sources = statement.sources()
    for source in sources:
        if source.name in ("pg_roles", "pg_matviews") and _is_catalog(source):
            return f"Redshift has no {source.name}"
    tables = filter(None, [*sources, statement.target()])
    if not all(map(_is_catalog, tables)):
        for start, _ in statement.find(_LEADER_ONLY):
            return f"{statement.key(start)} runs on the leader node only, not on Redshift tables"
    return _copy_reason(statement, sources) or _column_reason(statement)


def _is_catalog(relation: Relation) -> bool:
    if relation.schema:
        return relation.schema in ("pg_catalog", "information_schema")
    return relation.name.startswith(("pg_", "svv_"))


def _copy_reason(statement: Statement, sources: list[Relation]) -> str | None:
    """https://docs.aws.amazon.com/redshift/latest/dg/materialized-view-create-sql-command.html."""
    if not statement.starts(CREATE_COPY):
        return None
    if any(map(_is_catalog, sources)):
        return "A materialized view cannot read system tables"
    for start, _ in statement.find("ORDER BY"):
        before = [token.key for token in statement.tokens[:start]]
        if before.count("(") == before.count(")"):
            return "A materialized view cannot have ORDER BY"
    # Seen as: failed to find conversion function from "unknown"
    if re.search(r" (?:SELECT|,) ' AS \S+ (?:,|FROM) ", statement.shape):
        return "A literal column has the type unknown on Redshift; cast it"
    return None


def _column_reason(statement: Statement) -> str | None:
    if not statement.starts(f"{CREATE_TABLE}|{CREATE_VIEW}|{CREATE_COPY}|ALTER TABLE"):
        return None
    query = next(statement.find("SELECT"), (len(statement.tokens), 0))[0]
    for index, token in enumerate(statement.tokens):
        if token.is_name and token.name in SYSTEM_COLUMNS:
            before = statement.key(index - 1)
            declared = index < query and before in ("(", ",", "ADD", "COLUMN")
            if declared or (before == "AS" and statement.key(index + 1) in (",", "FROM", "")):
                return f'column name "{token.name}" conflicts with a system column name'
    return None
