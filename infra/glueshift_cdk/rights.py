"""Who may do what, as plain data: each right names its actions, and explains any wildcard."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_iam as iam

from glueshift.config import Config
from glueshift.config.deploy import Lake, Redshift
from glueshift_cdk.nag import exempt_wildcard

_GLUE_READS = ("GetDatabases", "GetPartitions", "GetTable", "GetTables")
SPECTRUM_GLUE_READS = (*_GLUE_READS, "BatchGetPartition", "GetDatabase", "GetPartition")
_UNSPELLABLE = re.compile(r"[^\w*./:=+@,-]", re.ASCII)


@dataclass(frozen=True)
class Right:
    service: str
    actions: Sequence[str]
    resources: Sequence[str]
    why_wildcard: str | None = None
    conditions: dict[str, Any] | None = None
    effect: iam.Effect = iam.Effect.ALLOW


GET_DATA_ACCESS = Right(
    "lakeformation",
    ["GetDataAccess"],
    ["*"],
    "The action takes no resource; Lake Formation's own grants set its scope.",
)


def add_rights(policy: iam.Policy, rights: Iterable[Right]) -> None:
    for right in rights:
        policy.add_statements(
            iam.PolicyStatement(
                effect=right.effect,
                actions=[f"{right.service}:{action}" for action in right.actions],
                resources=list(dict.fromkeys(right.resources)),
                conditions=right.conditions,
            )
        )
        for resource in right.resources:
            if right.why_wildcard and "*" in resource:
                exempt_wildcard(policy, resource, right.why_wildcard)


def regional_arn(service: str, resource: str, account: str = Aws.ACCOUNT_ID) -> str:
    return f"arn:{Aws.PARTITION}:{service}:{Aws.REGION}:{account}:{resource}"


def read_secret(secret_arn: str, key_arn: str | None = None) -> list[Right]:
    rights = [Right("secretsmanager", ["GetSecretValue"], [secret_arn])]
    if key_arn:
        only_this_secret = {"StringEquals": {"kms:EncryptionContext:SecretARN": secret_arn}}
        rights.append(Right("kms", ["Decrypt"], [key_arn], conditions=only_this_secret))
    return rights


def read_catalog(config: Config, actions: Sequence[str] = _GLUE_READS) -> list[Right]:
    # An action needs its resource and every ancestor:
    # https://docs.aws.amazon.com/glue/latest/dg/glue-specifying-resource-arns.html
    resources = ["catalog"]
    for database in map(policy_pattern, config.databases):
        resources += [f"database/{database}", f"table/{database}/*"]
    arns = [regional_arn("glue", resource) for resource in resources]
    why = "Any table may appear in a configured database, which may be a pattern."
    rights = [Right("glue", actions, arns, why)] if config.databases else []
    if config.lake and config.lake.catalog_key_arn:
        rights.append(Right("kms", ["Decrypt"], [config.lake.catalog_key_arn]))
    return rights


def read_lake(config: Config, lake: Lake) -> list[Right]:
    """The read-only part of https://docs.aws.amazon.com/redshift/latest/dg/c-spectrum-iam-policies.html"""
    rights = read_catalog(config, SPECTRUM_GLUE_READS)
    if lake.locations:
        s3 = f"arn:{Aws.PARTITION}:s3:::"
        buckets = sorted({s3 + place.bucket for place in lake.locations})
        files = [f"{s3}{place.bucket}/{policy_pattern(place.prefix)}*" for place in lake.locations]
        rights += [
            Right("s3", ["GetBucketLocation", "ListBucket"], buckets),
            Right("s3", ["GetObject"], files, "A table is every file under its location."),
        ]
    if lake.key_arns:
        rights.append(Right("kms", ["Decrypt"], lake.key_arns))
    if lake.lake_formation:
        rights.append(GET_DATA_ACCESS)
    return rights


def use_data_api(redshift: Redshift) -> list[Right]:
    warehouse = (
        regional_arn("redshift", f"cluster:{redshift.cluster_identifier}")
        if redshift.cluster_identifier
        else regional_arn("redshift-serverless", "workgroup/*")
    )
    return [
        Right(
            "redshift-data",
            ["ExecuteStatement"],
            [warehouse],
            "A workgroup's ARN holds its id, not its name. The role's one secret opens only ours.",
        ),
        Right(
            "redshift-data",
            ["DescribeStatement", "ListStatements"],
            ["*"],
            "The actions take no resource, and by default show only the role's own statements.",
        ),
    ]


def join_vpc(function_name: str) -> list[Right]:
    """Lambda may manage the function's network interfaces; the function's own code may not.

    https://docs.aws.amazon.com/lambda/latest/dg/configuration-vpc.html
    """
    actions = [
        "AssignPrivateIpAddresses",
        "CreateNetworkInterface",
        "DeleteNetworkInterface",
        "DescribeNetworkInterfaces",
        "DescribeSubnets",
        "UnassignPrivateIpAddresses",
    ]
    function_arn = regional_arn("lambda", f"function:{function_name}")
    from_code = {"ArnEquals": {"lambda:SourceFunctionArn": function_arn}}
    return [
        Right("ec2", actions, ["*"], "Lambda needs these on every resource to join a VPC."),
        Right("ec2", actions, ["*"], conditions=from_code, effect=iam.Effect.DENY),
    ]


def policy_pattern(pattern: str) -> str:
    """Spell for IAM a pattern in which only `*` is special.

    `?` and `$` are special there too, and are escaped:
    https://docs.aws.amazon.com/IAM/latest/UserGuide/reference_policies_variables.html
    A policy cannot hold every character that a name can, nor a cdk-nag exemption a space or a
    lone bracket, so each unusual character becomes `?`, which matches any one.
    """
    return "".join(
        f"${{{character}}}" if character in "?$" else _UNSPELLABLE.sub("?", character)
        for character in pattern
    )
