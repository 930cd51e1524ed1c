"""`glueshift init`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import boto3
import click

from glueshift.aws import CLIENT_CONFIG, aws_errors
from glueshift.catalog.links import is_listed
from glueshift.config import parse_config
from glueshift.config.deploy import ROLE_ARN, SECRET_ARN, is_service_linked
from glueshift.errors import GlueshiftError, InvalidInputError
from glueshift.inputs import Section
from glueshift_cli.discovery import CLUSTER, WORKGROUP, Discovery, Table, Warehouse, outermost
from glueshift_cli.network import NetworkSettings
from glueshift_cli.options import (
    DEFAULT_CONFIG,
    deployment_name,
    json_option,
    session,
    target_options,
)
from glueshift_cli.output import counted, print_json, progress, say

# Past this many databases and folders, the Spectrum role's inline policy may be too long for IAM.
_MANY = 50
_NO_DATABASE = "your_database"

Value = str | int | Sequence[str]


@dataclass(frozen=True)
class _Key:
    name: str
    value: Value | None
    comment: str = ""
    example: Value | None = None  # makes the key required, and stands in for a missing value

    @property
    def missing(self) -> bool:
        return not self.value and self.example is not None

    def lines(self) -> list[str]:
        if not (value := self.value or self.example):
            return []
        comment = f"TODO: {self.comment}" if self.missing else self.comment
        return f"{self.name} = {_toml(value)}{comment and f' # {comment}'}".split("\n")


@dataclass(frozen=True)
class _Part:
    """A section of the file. Half of one seldom parses, so it is then commented out whole."""

    name: str
    about: str
    keys: Sequence[_Key]
    optional: str = ""
    stands_alone: bool = False  # what was found is of use without the rest

    def text(self) -> str:
        lines = [f"[{self.name}]"]
        for key in self.keys:
            mark = "# " if key.missing and self.stands_alone else ""
            lines += [mark + line for line in key.lines()]
        if any(key.missing for key in self.keys) and not self.stands_alone:
            todo = "# TODO: fill in the marked values, then uncomment this section."
            lines = [todo, *(f"# {line}" for line in lines)]
        return "\n".join(filter(None, [f"# {self.about}", *lines, self.optional])) + "\n"


@click.command()
@click.option("--output", type=Path, default=DEFAULT_CONFIG, show_default=True, help="The file.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--cluster", help="The provisioned cluster, if there are several warehouses.")
@click.option("--workgroup", help="The Serverless workgroup, if there are several warehouses.")
@click.option("--database", "patterns", multiple=True, help="A name or pattern. Default: all.")
@click.option("--admin-secret-arn", help="Default: the secret that Redshift manages.")
@click.option("--spectrum-role-arn", help="Default: the warehouse's default or only role.")
@json_option
@target_options
def init(
    *,
    output: Path,
    force: bool,
    cluster: str | None,
    workgroup: str | None,
    patterns: tuple[str, ...],
    admin_secret_arn: str | None,
    spectrum_role_arn: str | None,
    as_json: bool,
) -> None:
    """Write a configuration from the account's warehouse and Glue databases.

    It only reads from AWS. What it cannot find is marked TODO in the file.
    """
    if cluster and workgroup:
        raise InvalidInputError("Give --cluster or --workgroup, not both.")
    if not force and output.is_file():
        raise InvalidInputError(f"{output} exists. Pass --force to replace it, or use --output.")
    name, patterns = _name(), tuple(dict.fromkeys(pattern.lower() for pattern in patterns))
    parse_config(_head(name, patterns))  # a bad name is refused before any call

    discovery = Discovery(*_signed_in())
    choice = (CLUSTER, cluster) if cluster else (WORKGROUP, workgroup) if workgroup else None
    warehouse = _overridden(discovery, choice, admin_secret_arn, spectrum_role_arn)
    network, catalog_key = discovery.network(warehouse), discovery.catalog_key()
    if network.create_endpoints and not network.todo:
        discovery.notes.append(
            "Found no subnet with a NAT gateway, so the stack will create the VPC endpoints that "
            "are lacking. AWS bills them by the hour: see docs/deploy.md."
        )
    found = discovery.databases(patterns)
    databases, tables = patterns or found, []
    with progress("Reading Glue") as report:
        for done, database in enumerate(found):
            report(done, len(found))
            tables += discovery.tables(database)
    folders = outermost({table.folder for table in tables if table.folder})
    targets = sorted(
        target
        for target in {t for database in found for t in discovery.link_targets.get(database, ())}
        if not is_listed(target, discovery.glue_arn, databases, ())
    )
    if len(databases) + len(folders) + len(targets) > _MANY:
        discovery.notes.append(
            "So many databases, links and locations may not fit in an IAM policy. Use patterns, "
            "and folders higher up."
        )

    parts = [_redshift(warehouse), _network(network), _lake(folders, tables, targets, catalog_key)]
    text = "\n".join([_head(name, databases), _rule(tables), *(p.text() for p in parts), _ALARMS])
    parse_config(text)
    _write(output, text, force)

    missing = {} if databases else {"sync.databases": "the Glue databases to serve"}
    missing |= {f"{p.name}.{k.name}": k.comment for p in parts for k in p.keys if k.missing}
    if as_json:
        print_json(
            {
                "file": str(output),
                "warehouse": warehouse.name and {warehouse.kind: warehouse.name},
                "databases": databases,
                "missing": list(missing),
                "notes": discovery.notes,
            }
        )
        return
    where = f" and the {warehouse.kind} {warehouse.name}" if warehouse.name else ""
    say(f"Wrote {output}, for {counted(len(found), 'Glue database')}{where}.")
    for note in discovery.notes:
        say(f"Note: {note}")
    for key, what in missing.items():
        say(f"TODO: {key}: {what}")
    option = "" if output == DEFAULT_CONFIG else f" --config {output}"
    say(f"Check it, add [[tables]] rules, then see what waits with `glueshift review{option}`.")
    say(f"Approve that with `glueshift approve --all{option}`, then run `glueshift plan{option}`.")


def _name() -> str:
    try:
        return deployment_name()
    except InvalidInputError:  # the file that is being replaced may be broken
        return "glueshift"


def _signed_in() -> tuple[boto3.Session, str]:
    """With the account. If signing in fails, so would each call, leaving nothing but gaps."""
    chosen = session()
    if not chosen.region_name:
        raise InvalidInputError("No AWS Region is set. Pass --region, or set AWS_DEFAULT_REGION.")
    try:
        with aws_errors("Signing in to AWS"):
            account = chosen.client("sts", config=CLIENT_CONFIG).get_caller_identity()["Account"]
    except GlueshiftError as error:
        raise GlueshiftError(
            *error.lines, "Check your credentials, --profile and --region."
        ) from error
    return chosen, account


def _overridden(
    discovery: Discovery, choice: tuple[str, str] | None, secret: str | None, role: str | None
) -> Warehouse:
    given = {"--admin-secret-arn": secret, "--spectrum-role-arn": role}
    options = Section("init", {option: value for option, value in given.items() if value})
    SECRET_ARN.optional(options, "--admin-secret-arn")
    ROLE_ARN.optional(options, "--spectrum-role-arn")
    if role and is_service_linked(role):
        raise options.error("--spectrum-role-arn is a service-linked role. Name one of your own.")
    if secret and secret.split(":")[3] != (region := discovery.session.region_name):
        raise options.error(f"--admin-secret-arn must be in the warehouse's region, {region}.")
    warehouse = discovery.warehouse(choice)
    if secret and secret != warehouse.secret_arn:
        warehouse = replace(warehouse, secret_arn=secret, secret_key=None)
    if role and warehouse.database and role not in warehouse.roles:
        discovery.notes.append(f"Associate {role} with the warehouse before you deploy.")
    if not (role or warehouse.role) and warehouse.roles:
        discovery.notes.append(f"Choose the Spectrum role from: {', '.join(warehouse.roles)}.")
    return replace(warehouse, default_role=role or warehouse.default_role)


def _head(name: str, databases: Sequence[str]) -> str:
    # A file with no database does not parse, so this one gap is not commented out.
    key = _Key("databases", databases, "Glue databases; only * is special", [_NO_DATABASE])
    lines = "\n".join(key.lines())
    return f"""\
# See docs/configuration.md and docs/deploy.md for every key.

[deployment]
name = {_toml(name)} # every AWS name, database user, role and private schema starts so
view_schema_prefix = "secure_" # two deployments in one warehouse need different ones

# Every approved table of these databases is copied into Redshift.
[sync]
{lines}
review = true # publish only what `glueshift approve` has listed in glueshift.lock
# exclude = ["*.tmp_*"]
# on_delete = "drop" # or "keep" the last copy of a deleted table
# max_age = "24h" # refresh even with no event: new files alone raise none
"""


def _rule(tables: Sequence[Table]) -> str:
    examples = ((str(t.name), c.strip()) for t in tables for c in t.text_columns if c.strip())
    table, column = next(examples, (f"{_NO_DATABASE}.your_table", "region"))
    return f"""\
# A table with no rule is granted whole. Every rule that matches a table applies.
# [[tables]]
# match = {_toml(table)} # or a pattern
# record_type_column = {_toml(column)} # grants name values of this column
# exclude_columns = [] # columns that no reader gets
"""


def _redshift(warehouse: Warehouse) -> _Part:
    key = warehouse.secret_key if ":key/" in (warehouse.secret_key or "") else None
    return _Part(
        "redshift",
        "The warehouse. This section and those below are needed only to deploy.",
        [
            _Key("host", warehouse.host, "the endpoint's host name", "HOST"),
            _Key("port", warehouse.port),
            _Key("database", warehouse.database, "the database that gets the views", "dev"),
            _Key("workgroup", warehouse.name)
            if warehouse.kind == WORKGROUP
            else _Key("cluster_identifier", warehouse.name, "or workgroup, for Serverless", "NAME"),
            _Key(
                "admin_secret_arn",
                warehouse.secret_arn,
                "a secret with a superuser's username and password",
                "ARN",
            ),
            _Key("admin_secret_key_arn", key),
            _Key(
                "spectrum_role_arn", warehouse.role, "a role associated with the warehouse", "ARN"
            ),
            _Key(
                "security_group_id",
                min(warehouse.security_group_ids, default=None),
                "the stack opens it to the functions",
            ),
        ],
        "" if key else "# If a customer managed key encrypts the secret, add admin_secret_key_arn.",
    )


def _network(network: NetworkSettings) -> _Part:
    subnets = network.subnet_ids
    return _Part(
        "network",
        "Where the functions run.",
        [
            _Key("vpc_id", network.vpc_id, "the warehouse's VPC", "vpc-ID"),
            _Key("subnet_ids", None, network.todo, subnets or ["subnet-ID"])
            if network.todo
            else _Key("subnet_ids", subnets),
            _Key("create_endpoints", network.create_endpoints, "the subnets have no NAT"),
            _Key("route_table_ids", network.route_table_ids),
            _Key("existing_endpoints", network.existing_endpoints),
        ],
        "# Without NAT, even in a public subnet, the functions need endpoints:\n"
        "# create_endpoints = true\n"
        '# route_table_ids = ["rtb-ID"]'
        if network.todo and not network.create_endpoints
        else "",
    )


def _lake(
    folders: Sequence[str], tables: Sequence[Table], targets: Sequence[str], key: str | None
) -> _Part:
    return _Part(
        "lake",
        "Lets the Spectrum role read the databases, and everything in these folders.",
        [
            _Key("locations", folders, "the folders that hold the tables", ["s3://BUCKET/PREFIX/"]),
            _Key("lake_formation", any(t.governed for t in tables), "needs grants: docs/deploy.md"),
            _Key("link_targets", targets, "what the resource links point to"),
            _Key(
                "catalog_key_arn", key, "the Glue catalog's KMS key", "ARN" if key == "" else None
            ),
        ],
        "# If customer managed keys encrypt the files, add key_arns.",
        stands_alone=bool(targets or key),
    )


_ALARMS = """\
# Who hears of an alarm.
[alarms]
# emails = ["data-team@example.com"]
"""


def _toml(value: Value) -> str:
    """A string stays on one line and in print, so it is as safe in a comment as outside one."""
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in escaped) + '"'
    items = list(map(_toml, value))
    if len(line := ", ".join(items)) <= 60:
        return f"[{line}]"
    return "[\n" + "".join(f"  {item},\n" for item in items) + "]"


def _write(output: Path, text: str, force: bool) -> None:
    try:
        with output.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {output}: {error.strerror}. Choose another --output."
        ) from error


COMMANDS = (init,)
