"""Commands that answer an auditor."""

from collections.abc import Sequence

import click

from glueshift_cli.files.spreadsheet import print_csv
from glueshift_cli.options import json_option, with_remote
from glueshift_cli.output import (
    describe_grant,
    new_console,
    print_json,
    print_table,
    quoted,
    say,
    say_notes,
    warn,
)
from glueshift_cli.remote import Json, Remote

_ENTRY = (
    *("change", "time", "action", "user", "group", "table", "all_rows", "record_type"),
    *("record_type_column", "expires_at", "reason", "claimed_actor", "request_id"),
)
_READER = ("user", "all_rows", "record_type", "record_type_column", "group", "granted_on")


@click.command()
@click.argument("user")
@click.argument("table", metavar="DB.TABLE")
@json_option
@with_remote
def explain(remote: Remote, user: str, table: str, as_json: bool) -> None:
    """Show what a user gets from a table and through which grants, or why they get nothing."""
    reply = remote.permissions({"action": "explain", "user": user, "table": table})
    if as_json:
        print_json(reply)
        return
    if reply["all_rows"]:
        say(f"{user} sees all rows of {reply['view']}.")
    elif reply["record_types"]:
        column, values = reply["record_type_column"], ", ".join(map(quoted, reply["record_types"]))
        say(f"{user} sees the rows of {reply['view']} where {column} is: {values}")
    else:
        say(f"{user} sees no rows of {reply['table']}.")
    if reply["columns"]:
        say(f"Columns: {', '.join(reply['columns'])}")
    for grant in reply["grants"]:
        say(f"Grant: {describe_grant(grant)}")
    for why in reply["why_empty"]:
        say(why)
    if reply["superuser"]:
        say(f"{user} is a superuser, and can read the copy directly whatever the grants say.")
    say_notes(reply)


@click.command()
@click.option("--as-of", metavar="TIME", help="Who could see what of --table at this time.")
@click.option("--table", metavar="DB.TABLE")
@click.option("--user")
@click.option("--group")
@click.option("--since", metavar="TIME", help="Like 2027-03-31 or 2027-03-31T17:00:00Z.")
@click.option("--until", metavar="TIME")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@with_remote
def audit(remote: Remote, form: str, as_csv: bool, as_json: bool, **filters: str | None) -> None:
    """Show the history of changes to access, or who could see a table at a past time."""
    form = "json" if as_json else "csv" if as_csv else form
    past = filters["as_of"] is not None
    if past and (not filters["table"] or any(filters[key] for key in ("group", "since", "until"))):
        raise click.UsageError("--as-of needs --table, and takes no --group, --since or --until.")
    reply = remote.collect("readers" if past else "entries", action="audit", **filters)
    if form == "json":
        print_json(reply | {"readers": _whole(reply["readers"])} if past else reply)
        return
    if past:
        _print(form, (*_READER, "expires_at", "dropped"), _reader_rows(reply))
        if form == "table":
            state = reply["why_empty"] or f"its columns were {', '.join(reply['columns'])}"
            say(f"{reply['table']} at {reply['as_of']}: {state}.")
    else:
        _print(form, _ENTRY, reply["entries"])
    say_notes(reply, warn)


def _whole(pieces: list[Json]) -> list[Json]:
    """Joins the pieces of each reader who had more grants than a page holds."""
    readers: list[Json] = []
    for piece in pieces:
        if not piece.pop("continued", False):
            readers.append(piece)
            continue
        reader = readers[-1]
        reader["all_rows"] |= piece["all_rows"]
        reader["record_types"] = sorted({*reader["record_types"], *piece["record_types"]})
        reader["grants"] += piece["grants"]
    return readers


def _reader_rows(reply: Json) -> list[Json]:
    return [
        grant | {"user": reader["user"], "dropped": reader["dropped"], "granted_on": grant["table"]}
        for reader in reply["readers"]
        for grant in reader["grants"]
    ]


def _print(form: str, headers: Sequence[str], records: list[Json]) -> None:
    rows = [[_cell(record[key]) for key in headers] for record in records]
    if form == "csv":
        print_csv(headers, rows)
    else:
        print_table(new_console(), headers, rows)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else ""
    return "" if value is None else str(value)


COMMANDS = (explain, audit)
