"""`glueshift`. Exit status: 0 done, 1 failed, 2 bad usage or input, 3 a plan found a difference."""

from typing import Any

import click

from glueshift.errors import GlueshiftError, InvalidInputError
from glueshift.text import printable
from glueshift_cli.commands import (
    access,
    audit,
    doctor,
    grants,
    groups,
    init,
    local,
    pauses,
    plan,
    review,
    roles,
    tables,
    uninstall,
    unlock,
)
from glueshift_cli.options import target_options
from glueshift_cli.output import warn


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GlueshiftError as error:
            for line in f"Error: {error}".split("\n"):
                warn(line)
            ctx.exit(2 if isinstance(error, InvalidInputError) else 1)
        except click.UsageError as error:
            if type(error) is not click.UsageError:  # the others quote a value, or are the help
                raise
            raise click.UsageError(printable(error.message), error.ctx) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="glueshift")
@target_options
def main() -> None:
    """Row-level security over S3 tables, for readers who have only a Redshift password."""


for _module in (
    access,
    audit,
    doctor,
    grants,
    groups,
    init,
    local,
    pauses,
    plan,
    review,
    roles,
    tables,
    uninstall,
    unlock,
):
    for _command in _module.COMMANDS:
        main.add_command(_command)
