"""The ways round the filter.

https://docs.aws.amazon.com/redshift/latest/dg/r_SVV_SCHEMA_PRIVILEGES.html and its neighbours
describe the system views.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from glueshift.doctor.findings import Finding, fault
from glueshift.doctor.survey import Holder, Survey
from glueshift.names import Names, Relation
from glueshift.warehouse.sql import identifier, literal, relation

_PUBLIC = Holder("public", "public")
_DEFAULT_IAM_ROLE = "default-aws-iam-role"

Stray = tuple[Holder, str, str]  # who, which privilege, and on what, as REVOKE spells it


def superusers(survey: Survey) -> Iterator[Finding]:
    if listed := sorted(survey.superusers - {"rdsdb"}):  # Redshift's own, which nobody logs in as
        yield Finding("note", f"These read every row, whatever the grants: {', '.join(listed)}.")


def relation_grants(survey: Survey) -> Iterator[Finding]:
    installed = _installed_grants(survey.names)

    def strays() -> Iterator[Stray]:
        for kind, name, privilege, schema, table, *column in (
            *survey.relation_privileges,
            *survey.column_privileges,
        ):
            holder, at = Holder(kind, name), Relation(schema, table)
            if at in survey.views:
                allowed = privilege == "SELECT"  # a view filters whoever reads it
            else:
                allowed = schema in survey.view_schemas or (
                    kind == "user" and privilege in installed.get((name, at), ())
                )
            stored = survey.relations.get(at)
            if not (allowed or _is_exempt(survey, holder, stored.owner if stored else "")):
                columns = f" ({identifier(*column)})" if column else ""
                yield holder, privilege + columns, f"ON {relation(at)}"

    return _revocations(survey, strays())


def schema_grants(survey: Survey) -> Iterator[Finding]:
    names = survey.names
    functions = {Holder("user", names.sync_user), Holder("user", names.permissions_user)}

    def strays() -> Iterator[Stray]:
        for kind, name, privilege, schema, scope in survey.schema_privileges:
            holder = Holder(kind, name)
            if schema in survey.view_schemas:
                allowed = privilege in ("USAGE", "SELECT")
            else:
                control = schema in (names.control_schema, names.history_schema)
                allowed = control and holder in functions and privilege == "USAGE"
            if allowed or _is_exempt(survey, holder, survey.schemas.get(schema, "")):
                continue
            if scope in ("SCHEMA", "TABLES"):
                reach = "ON" if scope == "SCHEMA" else "FOR TABLES IN"
                yield holder, privilege, f"{reach} SCHEMA {identifier(schema)}"

    yield from _revocations(survey, strays())
    for schema, external in sorted(survey.external.items()):
        owner = survey.schemas.get(schema)
        if not (names.is_private(schema) or owner in survey.administrators | survey.peers):
            yield fault(
                f"{owner} owns {schema}, an external schema over {external.database}.",
                survey.sql("drop_schema", schema=identifier(schema)),
            )


def database_grants(survey: Survey) -> Iterator[Finding]:
    database = survey.admin.endpoint.database
    ((owner,),) = survey.admin.run("doctor_database_owner", database)
    makers = {Holder("user", name) for name in (survey.names.sync_user, *survey.peers)}

    def strays() -> Iterator[Stray]:
        for kind, name, privilege, scope in survey.admin.run(
            "doctor_database_privileges", database
        ):
            holder = Holder(kind, name)
            if scope in ("TABLES", "SCHEMAS") and not _is_exempt(survey, holder):
                yield holder, privilege, f"FOR {scope} IN DATABASE {identifier(database)}"
            elif (scope, privilege) == ("DATABASE", "CREATE") and not (
                holder in makers or _is_exempt(survey, holder, owner)
            ):
                yield holder, privilege, f"ON DATABASE {identifier(database)}"

    yield from _revocations(survey, strays())
    if owner not in survey.administrators:
        admin = identifier(survey.admin_user)
        yield fault(
            f"{owner} owns the database, and so can make an external schema.",
            survey.sql("remedy_owner", kind="DATABASE", name=identifier(database), owner=admin),
        )
    for peer in sorted(survey.peers):
        yield Finding("note", f"{peer}, of another deployment, can read the lake by its own rules.")


def default_privileges(survey: Survey) -> Iterator[Finding]:
    sync = survey.names.sync_user
    found = {
        (Holder(kind, name), schema or "")
        for kind, name, privilege, schema in survey.admin.run("doctor_default_privileges", sync)
        if not (schema in survey.view_schemas and privilege == "SELECT")
    }
    for holder, schema in sorted(found):
        if not _is_exempt(survey, holder, sync):
            within = f" IN SCHEMA {identifier(schema)}" if schema else ""
            yield fault(
                f"{holder} gets rights on whatever {sync} makes in {schema or 'any schema'}.",
                survey.sql("remedy_revoke_default", within=within, holder=holder.sql),
            )


def assume_role(survey: Survey) -> Iterator[Finding]:
    """https://docs.aws.amazon.com/redshift/latest/dg/r_GRANT-usage-notes.html."""
    role, names = survey.spectrum_role, survey.names
    arns, found = set(role.split(",")), []
    for kind, name, arn in sorted(survey.admin.run("doctor_iam_privileges")):
        holder = Holder(kind, name)
        if _is_exempt(survey, holder, names.sync_user):
            continue
        if arn == _DEFAULT_IAM_ROLE:
            revoke = survey.sql("remedy_revoke_assumerole", role="default", holder=holder.sql)
            what = f"{holder} can COPY with the warehouse's default IAM role."
            yield Finding("warning", what, "That matters if it can read the lake.", (revoke,))
        elif arn.upper() == "ALL":
            found.append((holder, "ALL"))
        elif arns.intersection(arn.split(",")):
            found.append((holder, literal(arn)))
    # Until it is revoked once, everyone may assume every role, whether or not that is listed. The
    # permissions user is given none, so it stands for everyone.
    if not found and survey.admin.run("doctor_may_assume", names.permissions_user, role)[0][0]:
        found.append((_PUBLIC, "ALL"))
    for holder, target in found:
        yield fault(
            f"{holder} can COPY the lake's files with the Spectrum role.",
            survey.sql("remedy_revoke_assumerole", role=target, holder=holder.sql),
            remedy="Then GRANT ASSUMEROLE on other roles to whoever runs COPY or UNLOAD."
            if target == "ALL"
            else "",
        )


def inspector_role(survey: Survey) -> Iterator[Finding]:
    role = survey.names.inspector_role
    members = [Holder("user", name) for (name,) in survey.admin.run("role_holders", role)]
    members += [Holder("role", name) for (name,) in survey.admin.run("doctor_role_members", role)]
    for holder in sorted(members):
        if not _is_exempt(survey, holder, survey.names.permissions_user):
            yield fault(
                f"{holder} holds {role}, and so reads everyone's queries in the system tables.",
                survey.sql("remedy_revoke_inspector", holder=holder.sql),
            )


def _is_exempt(survey: Survey, holder: Holder, owner: str = "") -> bool:
    """A revoke would take nothing from these. Other checks report superusers and wrong owners."""
    return holder.kind == "user" and (holder.name == owner or holder.name in survey.administrators)


def _revocations(survey: Survey, strays: Iterable[Stray]) -> Iterator[Finding]:
    grouped = defaultdict(set)
    for holder, privilege, target in strays:
        grouped[holder, target].add(privilege)
    for (holder, target), privileges in sorted(grouped.items()):
        listed = ", ".join(sorted(privileges))
        yield fault(
            f"{holder} has {listed} {target}.",
            survey.sql("remedy_revoke", privileges=listed, target=target, holder=holder.sql),
        )


def _installed_grants(names: Names) -> dict[tuple[str, Relation], tuple[str, ...]]:
    """What sql/migrations gives to the two functions' users."""
    read, append, write = ("SELECT",), ("SELECT", "INSERT"), ("SELECT", "INSERT", "DELETE")
    control = {"schema_version": read, "closures": read, "audit_log": append}
    history = Relation(names.history_schema, "view_changes")
    return {
        (names.sync_user, Relation(names.control_schema, "my_grants")): read,
        (names.sync_user, history): ("INSERT",),
        (names.permissions_user, history): read,
        **{
            (names.permissions_user, Relation(names.control_schema, table)): privileges
            for table, privileges in (
                *control.items(),
                *dict.fromkeys(("grants", "mutex", "members", "uploads"), write).items(),
            )
        },
    }
