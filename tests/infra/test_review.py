"""The lock file at synthesis, and the alarm on what waits."""

import json
from pathlib import PurePosixPath

import pytest

from glueshift.config import load_config
from glueshift.config.lock import HEADER, Lock
from glueshift.errors import InvalidInputError
from glueshift_cdk import GlueshiftStack
from glueshift_cdk.bundle import collect_bundle
from tests.infra.test_monitoring import RUNBOOK, last_sweep, raised
from tests.infra.test_stack import EXAMPLE, Synthesized, new_app, synthesize

REVIEWED = EXAMPLE.replace("[sync]\n", "[sync]\nreview = true\n")


def test_the_lock_file_is_checked_and_shipped_and_a_change_of_it_is_rolled_out(tmp_path):
    file, lock = tmp_path / "glueshift.toml", tmp_path / "glueshift.lock"
    file.write_text(REVIEWED)

    with pytest.raises(InvalidInputError, match="glueshift approve --all"):
        GlueshiftStack(new_app(), config=load_config(file))
    lock.write_text("sales.orders id bigint\nsales.orders region\n")
    with pytest.raises(InvalidInputError, match=r"glueshift\.lock: line 2"):
        load_config(file)

    lock.write_text("Sales.Orders ID bigint\n", "utf-16")
    config = load_config(file)
    bundle = collect_bundle(config.text, config.lock)
    shipped = bundle.files[PurePosixPath("glueshift.lock")]
    assert shipped.decode() == f"{HEADER}sales.orders id bigint\n"

    stack = Synthesized(GlueshiftStack(new_app(), config=config), REVIEWED)
    steps = (r.get("Properties", {}) for r in stack.template["Resources"].values())
    (revision,) = (step["Revision"] for step in steps if step.get("Step") == "rollout")
    assert revision == bundle.digest != collect_bundle(config.text, Lock.of({})).digest


def test_a_day_of_waiting_sets_off_its_own_alarm_and_no_other(world):
    stack = synthesize(REVIEWED)
    world.deploy(sync="review = true", approved={})
    world.create()
    world.sweep()
    assert raised(stack, last_sweep(world)) == set()

    world.clock.advance(2 * 86400)
    world.sweep()
    world.sweep()
    assert raised(stack, last_sweep(world)) == {"waiting-for-review"}
    assert "\n## Waiting for review\n" in RUNBOOK
    widgets = json.loads(stack.one("::Dashboard")["DashboardBody"])["widgets"]
    shown = {metric[1] for widget in widgets for metric in widget["properties"].get("metrics", ())}
    assert shown >= {name for _, name, _ in last_sweep(world)}
