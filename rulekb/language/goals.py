"""Goals: the Boolean formulas over attribute values that the solver satisfies.

A goal is a tree of threshold gates. Negation is pushed down into the value sets of the leaves.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rulekb.language.value_sets import ValueSet


class Constraint(NamedTuple):
    """Holds if the attribute `name` has one of `values`."""

    name: str
    values: ValueSet


class AtLeast(NamedTuple):
    """Holds if at least `min_count` of its `members` hold."""

    min_count: int
    members: list[Constraint | AtLeast]


Goal = bool | Constraint | AtLeast


def require_at_least(min_count: int, goals: Iterable[Goal]) -> Goal:
    """Return the goal that at least `min_count` of `goals` hold, with constants folded."""
    members = []
    for goal in goals:
        if isinstance(goal, bool):
            min_count -= goal
        else:
            members.append(goal)
    if not 0 < min_count <= len(members):
        return min_count <= 0
    return members[0] if len(members) == 1 else AtLeast(min_count, members)


def require_all(*goals: Goal) -> Goal:
    """Return the conjunction of `goals`."""
    return require_at_least(len(goals), goals)


def choose_branch_constraint(goal: Constraint | AtLeast) -> Constraint:
    """Return a constraint to branch on, from the member of `goal` with the fewest alternatives.

    A tie goes to the middle member, which bisects a sorted decision table.
    """
    while isinstance(goal, AtLeast):
        middle = (len(goal.members) - 1) // 2
        members = goal.members[middle:] + goal.members[:middle]
        goal = min(members, key=lambda m: len(m.members) if isinstance(m, AtLeast) else 0)
    return goal


def restrict_to_attribute(goal: Goal, name: str) -> Goal:
    """Return `goal` with every constraint on an attribute other than `name` set to False."""
    if isinstance(goal, AtLeast):
        members = [restrict_to_attribute(member, name) for member in goal.members]
        return require_at_least(goal.min_count, members)
    return goal if isinstance(goal, bool) or goal.name == name else False
