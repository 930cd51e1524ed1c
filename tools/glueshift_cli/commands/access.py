"""Commands that change who may see what."""

import re
import time

import click

from glueshift.errors import GlueshiftError
from glueshift.inputs import parse_delay
from glueshift.text import iso_time
from glueshift_cli.commands.roles import mirrored_holder
from glueshift_cli.options import json_option, reason_option, with_remote
from glueshift_cli.output import (
    describe_grant,
    report_change,
    warn,
)
from glueshift_cli.remote import Json, Remote

_group_option = click.option("--group", is_flag=True, help="USER names a group.")


@click.command()
@click.argument("user")
@click.argument("table", metavar="DB.TABLE")
@click.option("--record-type", "record_types", multiple=True, help="Repeat for more.")
@click.option("--all-rows", is_flag=True, help="Every row, those with no record type included.")
@click.option("--column", help="The column that the record types belong to. Default: the rule's.")
@click.option("--expires", help="2027-03-31, 2027-03-31T17:00:00Z, 30d or never. UTC by default.")
@_group_option
@reason_option
@json_option
@with_remote
def grant(
    remote: Remote,
    user: str,
    table: str,
    record_types: tuple[str, ...],
    all_rows: bool,
    column: str | None,
    expires: str | None,
    group: bool,
    reason: str,
    as_json: bool,
) -> None:
    """Let a user see some record types of a table, or all its rows.

    'DB.*' covers every table of the database, future ones too.
    """
    if bool(record_types) == all_rows:
        raise click.UsageError(f"Pass --record-type or --all-rows{', but not both' * all_rows}.")
    payload: Json = {"action": "grant", "group" if group else "user": user, "table": table}
    payload |= {"all_rows": True} if all_rows else {"record_types": record_types}
    if column is not None:
        payload["record_type_column"] = column
    if expires is not None:
        relative = re.fullmatch(r"(\d+[smhd])+", expires)
        payload["expires_at"] = (
            iso_time(time.time() + parse_delay(expires)) if relative else expires
        )
    reply = remote.change(payload, reason)
    lines = [f"Granted: {describe_grant(added)}" for added in reply["added"]]
    report_change(reply, as_json, lines or ["Already granted."])


@click.command()
@click.argument("user")
@click.argument("table", metavar="DB.TABLE")
@click.option("--record-type", "record_types", multiple=True, help="Default: every grant on it.")
@click.option("--all-rows", is_flag=True, help="Only the all-rows grant.")
@_group_option
@reason_option
@json_option
@with_remote
def revoke(
    remote: Remote,
    user: str,
    table: str,
    record_types: tuple[str, ...],
    all_rows: bool,
    group: bool,
    reason: str,
    as_json: bool,
) -> None:
    """Take grants on a table away, and show what still lets the user in."""
    payload: Json = {"action": "revoke", "group" if group else "user": user, "table": table}
    payload |= {"all_rows": all_rows} | ({"record_types": record_types} if record_types else {})
    reply = remote.change(payload, reason)
    removed = [f"Revoked: {describe_grant(one)}" for one in reply["removed"]]
    remaining = [f"Remains: {describe_grant(one)}" for one in reply["remaining"]]
    lines = (removed or ["Nothing to revoke."]) + (
        remaining or [f"No other grant gives {user} {table}."]
    )
    report_change(reply, as_json, lines)


@click.command()
@click.argument("user")
@reason_option
@json_option
@with_remote
def offboard(remote: Remote, user: str, reason: str, as_json: bool) -> None:
    """Remove a user's grants, memberships and reader role, in one transaction."""
    reply = remote.change({"action": "offboard", "user": user}, reason)
    lines = [f"Revoked: {describe_grant(one)}" for one in reply["removed"]]
    lines += [f"Removed from group {name}" for name in reply["groups"]]
    lines += [f"Removed from {mirrored_holder(one)}" for one in reply.get("mirrored", ())]
    lines += ["Removed the reader role"] * reply["role_removed"]
    report_change(reply, as_json, lines or ["Nothing to remove."])


@click.command()
@click.argument("table", metavar="DB.TABLE")
@reason_option
@json_option
@with_remote
def close(remote: Remote, table: str, reason: str, as_json: bool) -> None:
    """Show nobody any rows of a table, at once and until `reopen`. Grants stay as they are."""
    reply = _change_closure(remote, "close", table, reason)
    done = "Closed" if reply["changed"] else "Already closed:"
    report_change(reply, as_json, [f"{done} {reply['table']}. `glueshift reopen` lifts that."])


@click.command()
@click.argument("table", metavar="DB.TABLE")
@reason_option
@json_option
@with_remote
def reopen(remote: Remote, table: str, reason: str, as_json: bool) -> None:
    """Lift a `close`, so that the table's grants count again."""
    reply = _change_closure(remote, "reopen", table, reason)
    done = "Reopened" if reply["changed"] else "There is no `close` to lift on"
    report_change(reply, as_json, [f"{done} {reply['table']}."])


def _change_closure(remote: Remote, action: str, table: str, reason: str) -> Json:
    reply = remote.change({"action": action, "table": table}, reason)
    try:
        remote.sync({"action": "closures"})
    except GlueshiftError as error:
        warn(f"Warning: the change holds, but `glueshift status` may not show it yet. {error}")
    return reply


COMMANDS = (grant, revoke, offboard, close, reopen)
