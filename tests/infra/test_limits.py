"""What synthesis refuses on AWS's behalf, and the rights for links and a catalog's key."""

import json

import pytest

from glueshift.catalog.events import event_patterns
from glueshift.config import parse_config
from glueshift.config.glue_arns import catalog_arns
from glueshift.config.limits import INLINE_POLICY_CHARACTERS, OTHER_SYNC_RIGHTS, check_deployable
from glueshift.errors import InvalidInputError
from glueshift_cdk.policy_size import policy_size
from tests.infra.test_stack import KEY, NETWORK, REDSHIFT, synthesize

THEIRS = "arn:aws:glue:us-east-1:210987654321:"


def with_databases(count):
    names = [f"database_number_{number:04}" for number in range(count)]
    return f"[sync]\ndatabases = {json.dumps(names)}\n{REDSHIFT}{NETWORK}"


ONE = with_databases(1)
BUCKET = ONE + '[[s3_tables]]\nnamespaces = ["web"]\nbucket_arn = "arn:aws:s3tables:{}:bucket/lake"'
REST = ONE + '[[rest_catalogs]]\nnamespaces = ["web"]\nendpoint = "glue"\nwarehouse = "{}"'


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (ONE.replace("/service-role/", "/aws-service-role/"), "spectrum_role_arn"),
        (BUCKET.format("us-east-1:111122223333"), "bucket_arn"),
        (BUCKET.format("eu-west-1:210987654321"), "bucket_arn"),
        (REST.format("210987654321:s3tablescatalog/lake"), "warehouse names"),
        (with_databases(70), r"\[sync\] databases \(70\)"),
    ],
    ids=["role", "region", "account", "catalog", "databases"],
)
def test_what_aws_would_refuse_still_parses_but_does_not_deploy(text, key):
    config = parse_config(text)
    with pytest.raises(InvalidInputError, match=key):
        check_deployable(config, config.redshift)
    with pytest.raises(InvalidInputError, match=key):
        synthesize(text)


def test_synthesis_measures_the_spectrum_role_s_policy_too():
    folders = [f"s3://lake/{'folder' * 10}{number}/" for number in range(130)]
    with pytest.raises(InvalidInputError, match=r"locations \(130\)"):
        synthesize(f"{ONE}[lake]\nlocations = {json.dumps(folders)}")


def test_a_policy_near_the_limit_passes_and_the_bound_without_the_cdk_is_close_below():
    stack = synthesize(with_databases(60))
    config, redshift = stack.config, stack.config.redshift
    policy = stack.stack.glueshift.sync_function.node.scope.node.find_child("Policy")
    size = policy_size(policy, config.name, redshift)
    glue = sum(len(arn) + 3 for arn in catalog_arns(config, redshift.arn("glue")))
    assert INLINE_POLICY_CHARACTERS - 500 < size <= INLINE_POLICY_CHARACTERS
    assert 150 < size - glue - OTHER_SYNC_RIGHTS < 450


def test_a_pattern_too_long_for_eventbridge_takes_every_database():
    patterns = [event_patterns(parse_config(with_databases(n)))["database"] for n in range(75, 90)]
    assert max(len(json.dumps(pattern)) for pattern in patterns) <= 2048
    assert len(patterns[0]["detail"]["databaseName"]) == 75
    assert patterns[-1]["detail"]["databaseName"] == [{"exists": True}]


def test_link_targets_and_the_catalog_s_key_reach_both_roles_with_no_locations():
    targets = [f"{THEIRS}database/billing", f"{THEIRS}table/child/hr/staff"]
    stack = synthesize(
        f'{ONE}[lake]\ncatalog_key_arn = "{KEY}catalog"\nlink_targets = {json.dumps(targets)}'
    )
    assert stack.findings == []
    for rights in (stack.rights("sync"), stack.allowed("spectrum")):
        assert {a.removeprefix(THEIRS) for a in rights["glue:GetTable"] if THEIRS in a} == {
            *("catalog", "database/billing", "table/billing/*"),
            *("catalog/child", "database/child/hr", "table/child/hr/staff"),
        }
        assert f"{THEIRS}catalog/child" in rights["glue:GetCatalog"]
        assert rights["kms:Decrypt"] == rights["kms:GenerateDataKey"] == {f"{KEY}catalog"}
        assert "s3:GetObject" not in rights


@pytest.mark.parametrize("target", ["billing", f"{THEIRS}table/billing", f"{THEIRS}catalog"])
def test_a_link_target_is_a_database_or_a_table(target):
    with pytest.raises(InvalidInputError, match="link_targets has"):
        parse_config(f'{ONE}[lake]\nlink_targets = ["{target}"]')
