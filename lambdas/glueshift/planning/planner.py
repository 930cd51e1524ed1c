"""Desired and existing give a plan. docs/life-of-a-table.md explains the order of its steps."""

from dataclasses import dataclass, replace

from glueshift.config.policy import TABLE, Policy
from glueshift.object_names import CopyName, Names, Relation
from glueshift.planning.desired import Goal, Hold, Remove, Serve, State
from glueshift.planning.existing import Column, Copy, Existing, Mark, View
from glueshift.planning.steps import (
    Build,
    CreateSchema,
    DropCopy,
    DropView,
    Plan,
    Publish,
    Refresh,
    Step,
)
from glueshift.table_names import TableName


@dataclass(frozen=True)
class Target:
    table: TableName
    names: Names
    policy: Policy
    goal: Goal

    @property
    def view(self) -> Relation:
        return self.names.view(self.table)


@dataclass(frozen=True)
class Learned:
    """What this attempt found out that Redshift's catalog does not show."""

    loaded: str | None = None  # the copy that has just been built or refreshed
    unrefreshable: str | None = None


def plan(target: Target, existing: Existing, learned: Learned) -> Plan:
    if isinstance(target.goal, Remove):
        return _remove(target, existing)
    tightening = tighten(target, existing)
    marks = {step.view: step.mark for step in tightening}
    views = tuple(replace(v, mark=marks.get(v.relation, v.mark)) for v in existing.views)
    existing = replace(existing, views=views)
    if isinstance(target.goal, Hold):
        rest = _hold(target.goal, existing)
    elif obstacle := _obstacle(target, existing):
        rest = _hold(Hold(State.FAILED, obstacle), existing)
    else:
        rest = _serve(target, target.goal, existing, learned)
    return replace(rest, steps=(*tightening, *rest.steps))


def tighten(target: Target, existing: Existing) -> list[Publish]:
    """Take away, in place and without a new copy, whatever the policy no longer allows."""
    closed = isinstance(target.goal, Hold) and target.goal.closed
    copies = {str(copy.name) for copy in existing.copies}
    steps = []
    for view in existing.views:
        mark = view.mark
        if (
            closed
            or mark is None
            or mark.copy not in copies
            or mark.record_type_column != target.policy.restrictions.rows.column
        ):
            mark = Mark(target.table)
        else:
            blank = tuple(
                column.name
                for column in view.columns
                if column.name in mark.blank
                or not target.policy.restrictions.shows(mark.source_of(column.name))
            )
            mark = replace(mark, blank=blank)
        if mark != view.mark:
            steps.append(Publish(view.relation, view.columns, mark, "replace"))
    return steps


def _obstacle(target: Target, existing: Existing) -> str | None:
    if target.names.is_private(target.view.schema):
        return (
            f"Its view would go in {target.view.schema!r}, a schema that readers must not use. "
            "Change view_schema_prefix."
        )
    if existing.taken:
        return (
            f"A name that it needs is taken: {'; '.join(existing.taken)}. "
            "Rename or drop that object, or change view_schema_prefix."
        )
    return None


def _hold(goal: Hold, existing: Existing) -> Plan:
    view = next((view.relation for view in existing.views), None)
    if goal.state is State.RETAINED and not (view or existing.copies):
        return Plan((), State.GONE)
    serving = any(view.mark and view.mark.copy for view in existing.views)
    if serving and goal.state is not State.RETAINED:
        return Plan((), State.FAILED, f"{goal.reason} The last good copy keeps serving.", view)
    return Plan((), goal.state, goal.reason, view)


def _remove(target: Target, existing: Existing) -> Plan:
    steps = [step for view in existing.views for step in _retire(target, view)]
    steps += _drop(existing.copies)
    kept = next((view.relation for view in existing.views if view.dependents), None)
    if blockers := _dependents(*existing.views, *existing.copies):
        reason = (
            f"The table is gone and shows no rows, but its drop is blocked by {blockers}. "
            "Drop that, then run `glueshift sync` on the table."
        )
        return Plan(tuple(steps), State.DEGRADED, reason, kept)
    return Plan(tuple(steps), State.GONE)


def _serve(target: Target, goal: Serve, existing: Existing, learned: Learned) -> Plan:
    copy, steps = _load(target, goal, existing, learned)
    served = {view.mark.copy for view in existing.views if view.mark}
    others = [other for other in existing.copies if other.name != copy.name]
    # Leftovers go before a load, so that failing again and again cannot fill the disk.
    leftovers = [other for other in others if steps and str(other.name) not in served]
    steps = [*_drop(leftovers), *steps]

    view = next((view for view in existing.views if view.relation == target.view), None)
    superseded = [other for other in existing.views if other is not view]
    publish = _publish(target, goal, copy, view, existing)
    if view is None or (view.columns, view.mark) != (publish.columns, publish.mark):
        steps.append(publish)
    steps += [step for old in superseded for step in _retire(target, old)]
    steps += _drop([other for other in others if other not in leftovers])

    caveats = list(goal.caveats)
    if view and publish.columns != copy.columns:
        caveats.append(
            f"Its columns changed, but {_dependents(view)} depends on the view, which therefore "
            "keeps its old columns; removed or retyped ones read NULL. Drop that view or re-create "
            "it WITH NO SCHEMA BINDING, then run `glueshift sync` on the table."
        )
    if blockers := _dependents(*superseded, *others):
        caveats.append(
            f"An old object cannot be dropped while {blockers} depends on it. Drop that."
        )
    state = State.DEGRADED if caveats else State.READY
    return Plan(tuple(steps), state, " ".join(caveats) or None, target.view)


def _load(
    target: Target, goal: Serve, existing: Existing, learned: Learned
) -> tuple[Copy, list[Step]]:
    """The copy to serve, and the steps that make it current."""
    fitting = [copy for copy in existing.copies if copy.name.fingerprint == goal.fingerprint]
    copy = max(fitting, key=lambda copy: copy.name.generation, default=None)
    if copy and str(copy.name) == learned.loaded:
        return copy, []
    steps: list[Step] = []
    external = target.names.external_schema(goal.glue_database)
    if external not in existing.schemas:  # any copy was made from a schema that is gone
        steps.append(CreateSchema(external, goal.glue_database))
    elif copy and goal.storage != TABLE and str(copy.name) != learned.unrefreshable:
        return copy, [Refresh(copy.name)]
    if target.names.data_schema not in existing.schemas:
        steps.append(CreateSchema(target.names.data_schema))
    generation = 1 + max((copy.name.generation for copy in existing.copies), default=0)
    name = CopyName(CopyName.stem_of(target.table), goal.fingerprint, generation)
    # These types are a forecast. Before a switch, the plan is made again from the built copy.
    columns = tuple(Column(column.name, column.type) for column in goal.columns)
    return Copy(name, goal.storage, columns), [*steps, Build(target.table, name, goal)]


def _publish(
    target: Target, goal: Serve, copy: Copy, view: View | None, existing: Existing
) -> Publish:
    sources = {c.name: c.source.key for c in goal.columns if c.source.key != (c.name,)}
    mark = Mark(target.table, str(copy.name), target.policy.restrictions.rows.column, (), sources)
    if view is None:
        new_schema = target.view.schema not in existing.schemas
        return Publish(target.view, copy.columns, mark, "create", new_schema)
    if view.columns != copy.columns and not view.dependents:
        return Publish(target.view, copy.columns, mark, "recreate")
    available = set(copy.columns)
    blank = tuple(column.name for column in view.columns if column not in available)
    return Publish(target.view, view.columns, replace(mark, blank=blank), "replace")


def _retire(target: Target, view: View) -> list[Step]:
    """Drop a view, or empty it if someone's own view depends on it. Either frees its copy."""
    superseded = isinstance(target.goal, Serve)
    if not view.dependents:
        return [DropView(target.table, view.relation, superseded)]
    empty = Mark(target.table)
    if view.mark == empty:
        return []
    return [Publish(view.relation, view.columns, empty, "replace", superseded=superseded)]


def _drop(copies: list[Copy] | tuple[Copy, ...]) -> list[Step]:
    return [DropCopy(copy.name, copy.storage) for copy in copies if not copy.dependents]


def _dependents(*objects: View | Copy) -> str:
    relations = sorted({relation for one in objects for relation in one.dependents})
    return ", ".join(f"{relation.schema}.{relation.name}" for relation in relations[:5])
