"""Installs and upgrades what a deployment stores in Redshift. Runs as the administrator."""

import re
from datetime import datetime
from importlib import resources

from glueshift.errors import PermanentError
from glueshift.object_names import Names, Relation
from glueshift.warehouse.connection import Connection
from glueshift.warehouse.credentials import Login
from glueshift.warehouse.sql import Statement, deployment_parts, identifier, literal, split_script


def latest_version() -> int:
    return max(_scripts())


def stored_relations(names: Names) -> set[Relation]:
    """Every table and view that set-up makes."""
    schemas = {"control": names.control_schema, "history": names.history_schema}
    made = re.findall(r"CREATE (?:TABLE|VIEW) \{(\w+)\}\.(\w+)", "\n".join(_scripts().values()))
    return {
        Relation(schemas[schema], name) for schema, name in [*made, ("control", "schema_version")]
    }


def is_installed(admin: Connection) -> bool:
    return bool(admin.run("find_relation", admin.names.control_schema, "schema_version"))


def install(admin: Connection, logins: list[Login]) -> None:
    """Safe to repeat. A newer schema is left alone, so that a deploy can roll back."""
    with admin.transaction():
        if not is_installed(admin):
            _bootstrap(admin, logins)
        else:
            for login in logins:
                admin.run(
                    "set_password", user=identifier(login.user), password=literal(login.password)
                )
    parts = deployment_parts(admin.names)
    for number, script in sorted(_scripts().items()):
        with admin.transaction():
            admin.run("lock_schema_version")
            if admin.run("schema_version")[0][0] < number:
                for statement in split_script(script):
                    admin.execute(Statement(statement.format_map(parts)))
                admin.run("record_schema_version", number)


def set_closed(admin: Connection, closed: bool, now: datetime) -> None:
    """While a deployment is closed, its views show no rows. Grants, copies and history stay."""
    if admin.run("find_relation", admin.names.control_schema, "closures"):
        admin.run("close_deployment" if closed else "reopen_deployment", now.replace(tzinfo=None))


def _bootstrap(admin: Connection, logins: list[Login]) -> None:
    if taken := admin.run("find_users", *(login.user for login in logins)):
        raise PermanentError(
            f"The user {taken[0][0]!r} exists already, but not as part of a deployment in this "
            "database. Choose another [deployment] name, or drop that user."
        )
    for login in logins:
        admin.run("create_user", user=identifier(login.user), password=literal(login.password))
    admin.run("create_reader_role")
    admin.run("delegate_reader_role")
    admin.run("grant_database", database=identifier(admin.endpoint.database))
    admin.run("create_schema", schema=identifier(admin.names.control_schema))
    admin.run("create_schema_version")


def _scripts() -> dict[int, str]:
    return {
        int(file.name.split("_")[0]): file.read_text(encoding="utf-8")
        for file in resources.files("glueshift.sql.migrations").iterdir()
        if file.name.endswith(".sql")
    }
