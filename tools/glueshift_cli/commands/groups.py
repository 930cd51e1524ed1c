"""`glueshift group`: who is in each of our own groups."""

import click

from glueshift_cli.options import json_option, reason_option, with_remote
from glueshift_cli.output import (
    counted,
    new_console,
    print_json,
    print_table,
    report_change,
)
from glueshift_cli.remote import Json, Remote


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
    report_change(reply, as_json, [f"Added {counted(len(reply['added']), 'user')} to {group}."])


@groups.command()
@click.argument("group")
@click.argument("users", metavar="USER...", nargs=-1, required=True)
@reason_option
@json_option
@with_remote
def remove(remote: Remote, group: str, users: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Remove users from a group."""
    reply = remote.change({"action": "group_remove", "group": group, "users": users}, reason)
    report_change(
        reply, as_json, [f"Removed {counted(len(reply['removed']), 'user')} from {group}."]
    )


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


COMMANDS = (groups,)
