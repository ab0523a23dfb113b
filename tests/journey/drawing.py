"""Draw few sets of options that cover every pair: a greedy covering array.

A pair counts only where no command refuses, since a refusal hides what the other options do. The
pairs that are always refused get sets of their own.
"""

import random
from itertools import combinations, product

from tests.journey.options import DRAWINGS, REFUSALS, is_refused, values_by_option

VALUES = values_by_option()
GIVEN, ABSENT = "<given>", "<absent>"
TRIES = 1000
# What a slow setting must newly cover to be worth its time.
SLOW_COST = 3


def list_goals():
    """Each pair of options, given or absent, and each value. A goal is some (option, state)s."""
    flags = [flag for flag in VALUES if VALUES[flag]]
    goals = [((flag, value),) for flag in flags for value in VALUES[flag]]
    for pair in combinations(flags, 2):
        for states in product((GIVEN, ABSENT), repeat=2):
            goal = tuple(zip(pair, states, strict=True))
            # Drawing is slow, so it meets each other option only where that is given too.
            if not (is_drawn(goal) and ABSENT in states):
                goals.append(goal)
    return goals


def is_drawn(goal):
    return any(flag in DRAWINGS and state != ABSENT for flag, state in goal)


def states_of(options):
    return {*options.items(), *((flag, GIVEN if flag in options else ABSENT) for flag in VALUES)}


def meets(options, goal):
    return states_of(options).issuperset(goal)


def changed(options, flag, value):
    others = {name: own for name, own in options.items() if name != flag}
    return others if value == ABSENT else others | {flag: value}


def at_random(rng, goal=()):
    """Options that meet the goal, and draw no more than it asks."""
    options = {}
    for flag, values in VALUES.items():
        state = dict(goal).get(flag, ABSENT if flag in DRAWINGS else rng.choice((GIVEN, ABSENT)))
        if values and state != ABSENT:
            options[flag] = rng.choice(values) if state == GIVEN else state
    return options


def improved(options, goal, unmet, rng):
    """Change one option at a time, while that meets more goals and earns no refusal."""

    def worth(candidate):
        slow = sum(flag in candidate for flag in DRAWINGS) + (candidate.get("--readers") == "1")
        return sum(map(states_of(candidate).issuperset, unmet)) - SLOW_COST * slow

    changes = [(flag, value) for flag in VALUES for value in (ABSENT, *VALUES[flag])]
    changes = [change for change in changes if is_drawn(goal) or change[0] not in DRAWINGS]
    best = worth(options)
    for change in [*rng.sample(changes, len(changes)), *rng.sample(changes, len(changes))]:
        candidate = changed(options, *change)
        if meets(candidate, goal) and not is_refused(candidate) and worth(candidate) > best:
            options, best = candidate, worth(candidate)
    return options


def fewest(options, holds):
    """Without the options that `holds` does not need."""
    for flag in list(options):
        if holds(candidate := changed(options, flag, ABSENT)):
            options = candidate
    return options


def draw(seed):
    """The sets that must get through, and those that must be refused."""
    rng, journeys, refused = random.Random(seed), [], []
    unmet = list_goals()
    rng.shuffle(unmet)
    unmet.sort(key=is_drawn)
    while unmet:
        goal = unmet[0]
        tries = (at_random(rng, goal) for _ in range(TRIES))
        options = next((options for options in tries if not is_refused(options)), None)
        if options is None:
            refused.append(fewest(at_random(rng, goal), lambda o, goal=goal: meets(o, goal)))
            unmet.remove(goal)
        else:
            journeys.append(improved(options, goal, unmet, rng))
            states = states_of(journeys[-1])
            unmet = [goal for goal in unmet if not states.issuperset(goal)]
    for rule in REFUSALS:
        if not any(map(rule.is_due, refused)):
            tries = (at_random(rng) for _ in range(TRIES))
            refused.append(fewest(next(filter(rule.is_due, tries)), rule.is_due))
    return journeys, [options for at, options in enumerate(refused) if options not in refused[:at]]
