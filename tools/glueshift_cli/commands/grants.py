"""`glueshift grants`: all the grants at once, as a list or as a file."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import click

from glueshift.access.uploads import pack
from glueshift.errors import InvalidInputError
from glueshift_cli import lakekeeper
from glueshift_cli.files.grants import export_grants, read_grants
from glueshift_cli.files.spreadsheet import print_csv
from glueshift_cli.options import holder_filters, json_option, reason_option, with_remote
from glueshift_cli.output import (
    counted,
    describe_grant,
    holder_of,
    new_console,
    print_json,
    print_table,
    progress,
    rows_of,
    say,
)
from glueshift_cli.remote import Json, Remote

_INLINE_ROWS = 1000  # even the longest rows fit in one payload
_SHOWN_AFTER_APPLY = 50
_SIGNS = {"add": "+", "change": "~", "remove": "-"}

prune_option = click.option("--prune", is_flag=True, help="Also revoke what is not listed.")
mass_revoke_option = click.option(
    "--allow-mass-revoke", is_flag=True, help="Release the brake on revoking many grants."
)


@click.group()
def grants() -> None:
    """List the grants, or manage them as a CSV file."""


@grants.command("list")
@click.option("--user", help="This user's, those through groups included.")
@click.option("--group", help="This group's.")
@holder_filters
@click.option("--table", metavar="DB.TABLE", help="Those that cover this table, or 'DB.*'.")
@click.option(
    "--expiring",
    "--expiring-within",
    "expiring_within",
    metavar="[DURATION]",
    is_flag=False,
    flag_value="30d",
    help="Those that expire within this time. Alone, 30d.",
)
@click.option("--dormant", is_flag=True, help="Those that show nothing at present.")
@json_option
@with_remote
def list_grants(remote: Remote, dormant: bool, as_json: bool, **filters: str | None) -> None:
    """Show the grants, marking those that are expired or dormant."""
    found = remote.collect("grants", action="list", **filters)["grants"]
    found = [grant for grant in found if not dormant or grant["status"] == "dormant"]
    if as_json:
        print_json({"grants": found})
        return
    print_table(
        new_console(),
        ("user", "group", "table", "rows", "expires", "status", "why"),
        [
            (g["user"], _group(g), g["table"], rows_of(g), g["expires_at"], g["status"], g["why"])
            for g in found
        ],
    )
    say(f"{counted(len(found), 'grant')}.")


def _group(grant: Json) -> str | None:
    return None if grant["user"] else grant["group"] or holder_of(grant)


@grants.command()
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="A file.")
@json_option
@with_remote
def export(remote: Remote, output: Path | None, as_json: bool) -> None:
    """Write every grant as CSV. Applying the result changes nothing."""
    # A dropped user's grants stay out, or applying them would open tables to a namesake.
    found = [g for g in remote.collect("grants", action="list")["grants"] if not g["orphaned"]]
    if as_json:
        print_json({"grants": found})
    else:
        print_csv(*export_grants(found), output)


@grants.command()
@click.argument("file", type=Path)
@prune_option
@json_option
@with_remote
def plan(remote: Remote, file: Path, prune: bool, as_json: bool) -> None:
    """Check a file and show what applying it would change."""
    reconcile(remote, read_grants(file), {"action": "plan", "prune": prune}, "", as_json)


@grants.command()
@click.argument("file", type=Path)
@prune_option
@mass_revoke_option
@reason_option
@json_option
@with_remote
def apply(remote: Remote, file: Path, reason: str, as_json: bool, **options: bool) -> None:
    """Add a file's grants, all or nothing."""
    reconcile(remote, read_grants(file), {"action": "apply", **options}, reason, as_json)


@grants.group("import")
def import_grants() -> None:
    """Take grants from another system."""


@import_grants.command("lakekeeper")
@click.option("--plan", "--dry-run", "planning", is_flag=True, help="Only show what would change.")
@click.option("--prune", is_flag=True, help="Also revoke imported grants that are no longer due.")
@mass_revoke_option
@reason_option
@json_option
@with_remote
def import_lakekeeper(
    remote: Remote, planning: bool, reason: str, as_json: bool, **options: bool
) -> None:
    """Grant what Lakekeeper lets each mapped user and role read, all or nothing."""
    rows, notes = lakekeeper.read_rights(remote)
    payload = (
        {"action": "plan", "prune": options["prune"]}
        if planning
        else {"action": "apply", **options}
    )
    try:
        reconcile(
            remote, rows, payload | {"origin": lakekeeper.ORIGIN}, reason, as_json, notes=notes
        )
    except InvalidInputError as error:
        raise lakekeeper.without_lines(error) from error


def reconcile(
    remote: Remote,
    rows: list[Json],
    payload: Json,
    reason: str,
    as_json: bool,
    *,
    notes: Sequence[str] = (),
) -> None:
    """Plan or apply these rows, and report."""
    applying = payload["action"] == "apply"
    with progress("Applying" if applying else "Planning") as report:
        parts = pack(rows) if len(rows) > _INLINE_ROWS else []
        payload |= {"upload": uuid.uuid4().hex} if parts else {"grants": rows}
        for number, data in enumerate(parts):
            report(number, len(parts) + 1)
            part = {"upload": payload["upload"], "part": number, "data": data}
            remote.permissions({"action": "upload", **part})
        report(len(parts), len(parts) + 1)
        reply = remote.change(payload, reason) if applying else remote.collect("changes", **payload)
    reply["notes"] = [*notes, *reply["notes"]]
    if as_json:
        print_json(reply)
        return
    shown = reply["changes"][:_SHOWN_AFTER_APPLY] if applying else reply["changes"]
    for change in shown:
        say(f"{_SIGNS[change['change']]} {describe_grant(change)}")
    if len(shown) < reply["added"] + reply["changed"] + reply["removed"]:
        say("... `glueshift audit` has the rest.")
    say(
        f"{'Applied' if applying else 'Plan'}: {reply['added']:,} added, {reply['changed']:,} "
        f"changed, {reply['removed']:,} removed, {reply['unchanged']:,} unchanged."
    )
    for note in [*reply["notes"], *([reply["brake"]] if reply["brake"] and not applying else [])]:
        say(f"Note: {note}")


COMMANDS = (grants,)
