"""The lock file at synthesis, and the alarm on what waits."""

import json
from pathlib import Path

import pytest

from glueshift.config import load_config
from glueshift.config.lock import HEADER
from glueshift.errors import InvalidInputError
from glueshift_cdk import GlueshiftStack
from tests.infra.test_monitoring import RUNBOOK, last_sweep, raised
from tests.infra.test_stack import EXAMPLE, Synthesized, new_app, synthesize

REVIEWED = EXAMPLE.replace("[sync]\n", "[sync]\nreview = true\n")


def test_the_lock_file_is_checked_and_shipped_and_a_change_of_it_is_rolled_out(tmp_path):
    file, lock = tmp_path / "glueshift.toml", tmp_path / "glueshift.lock"
    file.write_text(REVIEWED)

    def rollout_of(approved):
        lock.write_text(approved, "utf-16")
        app = new_app()
        stack = Synthesized(GlueshiftStack(app, config=load_config(file)), REVIEWED)
        (shipped,) = Path(app.outdir).glob("asset.*/glueshift.lock")
        assert shipped.read_text() == HEADER + approved.lower()
        steps = (r.get("Properties", {}) for r in stack.template["Resources"].values())
        return next(step["Revision"] for step in steps if step.get("Step") == "rollout")

    with pytest.raises(InvalidInputError, match="glueshift approve --all"):
        GlueshiftStack(new_app(), config=load_config(file))
    with pytest.raises(InvalidInputError, match=r"glueshift\.lock: line 2"):
        rollout_of("sales.orders id bigint\nsales.orders region\n")
    assert rollout_of("Sales.Orders ID bigint\n") != rollout_of("")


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
