"""Random histories of the catalog, the configuration and the grants, with every kind of mishap.

For a longer run that prints its counts:

    GLUESHIFT_STEPS=10000 GLUESHIFT_SEED=1 pytest -s tests/guarantees/test_state_machine.py

A failure prints its history's steps, and the GLUESHIFT_HISTORY that repeats that history alone.
"""

import os
import random
from collections import Counter
from contextlib import closing

from tests.guarantees.machine import access, checks, deploys, lake, machinery, sessions
from tests.guarantees.machine.history import AUDITOR, GROUP, STEPS, History
from tests.world import World

ACTORS = (access, deploys, lake, machinery, sessions)  # importing one declares its steps
LENGTH = 60
HISTORIES = -(-int(os.environ.get("GLUESHIFT_STEPS", "180")) // LENGTH)
SPARE_HISTORIES = 8  # run only while something has yet to happen
SEED = os.environ.get("GLUESHIFT_SEED", "0")
ONLY = os.environ.get("GLUESHIFT_HISTORY")

MUST_HAPPEN = (
    "events lost",
    "events reordered",
    "crashes",
    "reader queries with rows",
    "stricter rules for a locked view",
    "workers held up by a reader",
    "deploys rolled back",
    "rules removed during a load",
    "renewals refused",
    "checks of a renamed secret",
    "checks of a struct turned to text",
    "checks of a guarded view",
    "checks of an expired grant",
)


def _begin(h):
    deploys.create_stack(h)
    h.readers.run(None, f"CREATE SCHEMA reports AUTHORIZATION {AUDITOR}")
    h.readers.run(None, "GRANT USAGE ON SCHEMA reports TO PUBLIC")
    access.join(h, h.users["bo"])
    for table in h.tables:
        lake.create(h, table, "delivered")
        access.give(h, h.users[AUDITOR], table, None)
        access.give(h, h.users["ana"], table, "1")
        access.give(h, GROUP, table, "2")
    h.drain()


def _deal(h, deck):
    """The first card that can be played. A deck, unlike dice, leaves no kind of step out."""
    while True:
        for card in deck:
            if card.possible(h):
                deck.remove(card)
                return card
        deck[:] = [step for step in sorted(STEPS, key=_name) for _ in range(step.weight)]
        h.chance.shuffle(deck)


def _name(step):
    return step.run.__name__.replace("_", " ")


def _live(h, steps):
    _begin(h)
    deck = []
    for number in range(1, LENGTH + 1):
        step = _deal(h, deck)
        steps[_name(step)] += 1
        h.log.append(f"\n{number}. {_name(step)}:")
        step.run(h)
        checks.nobody_sees_too_much(h)
        if h.deployed:
            checks.reports_agree(h, h.pick(h.tables), [h.pick(list(h.users))])
        if number % (LENGTH // 2) == 0:  # let trouble pile up in between
            h.log.append("\nConvergence:")
            if not h.deployed:
                deploys.create_stack(h)
            checks.converges(h)


def _run(world, seed, steps, counts):
    world.sandbox.reset()
    with closing(History(World(world.sandbox), random.Random(seed), counts)) as history:
        try:
            _live(history, steps)
        except Exception as error:
            error.add_note(" | ".join([f"GLUESHIFT_HISTORY={seed}", *history.log]))
            raise


def _missing(steps, counts):
    # Dropping a reader's views only takes an obstacle away, which is not worth another history.
    wanted = [step for step in STEPS if step.run is not sessions.drop_dependent_views]
    untaken = [_name(step) for step in wanted if not steps[_name(step)]]
    return untaken + [what for what in MUST_HAPPEN if not counts[what]]


def test_no_history_leaks_and_every_history_converges(world):
    steps, counts = Counter(), Counter()
    if ONLY:
        _run(world, ONLY, steps, counts)
        return
    for number in range(HISTORIES + SPARE_HISTORIES):
        if number < HISTORIES or _missing(steps, counts):
            _run(world, f"{SEED}.{number}", steps, counts)

    print(f"\nseed {SEED}\n{steps.total():>8} steps")
    print(*(f"{count:>8}   {kind}" for kind, count in steps.most_common()), sep="\n")
    print(*(f"{count:>8} {what}" for what, count in sorted(counts.items())), sep="\n")
    assert _missing(steps, counts) == []
