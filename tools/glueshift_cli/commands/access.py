"""Commands that change who may see what."""

import re
import time
from collections.abc import Sequence

import click

from glueshift.errors import GlueshiftError
from glueshift.inputs import parse_delay
from glueshift.text import iso_time
from glueshift_cli.options import json_option, reason_option, with_remote
from glueshift_cli.output import (
    counted,
    describe_grant,
    new_console,
    print_json,
    print_table,
    say,
    say_notes,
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
    _report(reply, as_json, lines or ["Already granted."])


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
    _report(reply, as_json, lines)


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
    lines += ["Removed the reader role"] * reply["role_removed"]
    _report(reply, as_json, lines or ["Nothing to remove."])


@click.command()
@click.argument("table", metavar="DB.TABLE")
@reason_option
@json_option
@with_remote
def close(remote: Remote, table: str, reason: str, as_json: bool) -> None:
    """Show nobody any rows of a table, at once and until `reopen`. Grants stay as they are."""
    reply = _change_closure(remote, "close", table, reason)
    done = "Closed" if reply["changed"] else "Already closed:"
    _report(reply, as_json, [f"{done} {reply['table']}. `glueshift reopen` lifts that."])


@click.command()
@click.argument("table", metavar="DB.TABLE")
@reason_option
@json_option
@with_remote
def reopen(remote: Remote, table: str, reason: str, as_json: bool) -> None:
    """Lift a `close`, so that the table's grants count again."""
    reply = _change_closure(remote, "reopen", table, reason)
    done = "Reopened" if reply["changed"] else "There is no `close` to lift on"
    _report(reply, as_json, [f"{done} {reply['table']}."])


@click.group("group")
def groups() -> None:
    """Groups of readers. They are Glueshift's own, apart from Redshift's groups and roles."""


@groups.command()
@click.argument("group")
@click.argument("users", metavar="USER...", nargs=-1, required=True)
@reason_option
@json_option
@with_remote
def add(remote: Remote, group: str, users: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Add users to a group, making it if it is new."""
    reply = remote.change({"action": "group_add", "group": group, "users": users}, reason)
    _report(reply, as_json, [f"Added {counted(len(reply['added']), 'user')} to {group}."])


@groups.command()
@click.argument("group")
@click.argument("users", metavar="USER...", nargs=-1, required=True)
@reason_option
@json_option
@with_remote
def remove(remote: Remote, group: str, users: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Remove users from a group."""
    reply = remote.change({"action": "group_remove", "group": group, "users": users}, reason)
    _report(reply, as_json, [f"Removed {counted(len(reply['removed']), 'user')} from {group}."])


@groups.command("list")
@click.argument("group", required=False)
@click.option("--user", help="Only this user's groups.")
@json_option
@with_remote
def list_groups(remote: Remote, group: str | None, user: str | None, as_json: bool) -> None:
    """Show the members of one group, or of all."""
    reply = remote.collect("members", action="group_list", group=group, user=user)
    if as_json:
        print_json(reply)
        return
    rows = [(m["group"], m["user"], _member_note(m)) for m in reply["members"]]
    print_table(new_console(), ("group", "user", "note"), rows)


def _member_note(member: Json) -> str:
    if name := member.get("renamed_to"):
        return f"user renamed to {name}, or dropped and its id reused"
    return "user dropped" if member["orphaned"] else ""


def _change_closure(remote: Remote, action: str, table: str, reason: str) -> Json:
    reply = remote.change({"action": action, "table": table}, reason)
    try:
        remote.sync({"action": "closures"})
    except GlueshiftError as error:
        warn(f"Warning: the change holds, but `glueshift status` may not show it yet. {error}")
    return reply


def _report(reply: Json, as_json: bool, lines: Sequence[str]) -> None:
    if as_json:
        print_json(reply)
        return
    for line in lines:
        say(line)
    say_notes(reply)


COMMANDS = (grant, revoke, offboard, close, reopen, groups)
