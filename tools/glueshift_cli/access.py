"""Commands that change who may see what."""

import click

from glueshift_cli.options import json_option, with_remote
from glueshift_cli.output import counted, print_json, say
from glueshift_cli.remote import Json, Remote


@click.command()
@click.argument("user")
@click.argument("table", metavar="DB.TABLE")
@click.option("--record-type", "record_types", multiple=True, help="Repeat for more.")
@click.option("--all-rows", is_flag=True)
@json_option
@with_remote
def grant(
    remote: Remote,
    user: str,
    table: str,
    record_types: tuple[str, ...],
    all_rows: bool,
    as_json: bool,
) -> None:
    """Let a user see some record types of a table, or all its rows."""
    if bool(record_types) == all_rows:
        raise click.UsageError("Pass --record-type, or --all-rows, but not both.")
    rows: Json = {"all_rows": True} if all_rows else {"record_types": record_types}
    reply = remote.permissions({"action": "grant", "user": user, "table": table, **rows})
    if as_json:
        print_json(reply)
    else:
        say(f"Added {counted(len(reply['added']), 'grant')}.")


@click.command()
@click.argument("user")
@click.argument("table", metavar="DB.TABLE")
@click.option("--record-type", "record_types", multiple=True, help="Default: every grant.")
@json_option
@with_remote
def revoke(
    remote: Remote, user: str, table: str, record_types: tuple[str, ...], as_json: bool
) -> None:
    """Take grants on a table away, and show what access remains."""
    rows = {"record_types": record_types} if record_types else {}
    reply = remote.permissions({"action": "revoke", "user": user, "table": table, **rows})
    if as_json:
        print_json(reply)
        return
    say(f"Removed {counted(len(reply['removed']), 'grant')}.")
    for kept in reply["remaining"]:
        say(f"Remaining: {'all rows' if kept['all_rows'] else kept['record_type']}")


COMMANDS = (grant, revoke)
