"""Options that many commands share."""

import functools
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import boto3
import click

from glueshift.aws import aws_errors
from glueshift.config import load_rules
from glueshift.inputs import parse_delay
from glueshift.text import iso_time
from glueshift_cli.remote import Remote

DEFAULT_CONFIG = Path("glueshift.toml")
DIFFERS = 3  # the exit status of a plan under --exit-code

Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
exit_code_option = click.option(
    "--exit-code", is_flag=True, help=f"Exit with status {DIFFERS} if there is a difference."
)
expires_option = click.option(
    "--expires",
    metavar="TIME",
    help="When it ends: 2027-03-31, 2027-03-31T17:00:00Z, 30d or never. UTC by default.",
)
output_option = click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."
)
reason_option = click.option("--reason", default="", help="Why, for the audit log.")


def holder_filters(command: Command) -> Command:
    """Beside --user and --group. One that is not given is None, and so is left out of a payload."""
    for option in (
        click.option("--everyone", is_flag=True, default=None, help="Only everyone's."),
        click.option("--db-group", help="Only this Redshift group's."),
        click.option("--role", help="Only this Redshift role's."),
    ):
        command = option(command)
    return command


def expiry_text(expires: str) -> str:
    """What --expires means, as a payload says it."""
    relative = re.fullmatch(r"(\d+[smhd])+", expires)
    return iso_time(time.time() + parse_delay(expires)) if relative else expires


def target_options(command: Command) -> Command:
    """Which deployment to talk to. They may come before the command's name, or after it."""
    for name, text in (
        (
            "deployment",
            "Which deployment. Default: GLUESHIFT_DEPLOYMENT, then the one in ./glueshift.toml.",
        ),
        ("region", "The AWS Region."),
        ("profile", "The AWS profile."),
    ):
        option = click.option(f"--{name}", expose_value=False, callback=_remember, help=text)
        command = option(command)
    return command


def with_remote(command: Command) -> Command:
    """Pass the deployment as the command's first argument."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(Remote(deployment_name(), session()), **options)

    return target_options(run)


def session() -> boto3.Session:
    chosen = click.get_current_context().meta
    with aws_errors("Connecting to AWS"):
        return boto3.Session(profile_name=chosen.get("profile"), region_name=chosen.get("region"))


def deployment_name() -> str:
    chosen = click.get_current_context().meta.get("deployment")
    if name := chosen or os.environ.get("GLUESHIFT_DEPLOYMENT"):
        return str(name)
    return load_rules(DEFAULT_CONFIG).name if DEFAULT_CONFIG.exists() else "glueshift"


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[str(option.name)] = value
