"""A class's cover with its t-weights and u-weights, and its truncation to fewer conditions."""

from dataclasses import dataclass

import numpy as np

from rulekb.learners.aq.events import Events, SelectorMasks
from rulekb.learners.options import AQOptions
from rulekb.model.pixels import Array


@dataclass(eq=False)
class CoverMember:
    """A complex in a cover, with the indices and total weight of its class's events in it."""

    selectors: SelectorMasks
    events: Array
    t: float


class Cover:
    """The complexes of one class. `is_precovered` flags the events that its locked rules cover."""

    def __init__(self, events: Events, class_index: int, is_precovered: Array) -> None:
        self.members: list[CoverMember] = []
        self._events = events
        self._weights = events.weights[class_index]
        self._cover_counts = is_precovered.astype(np.intp)

    @property
    def condition_count(self) -> int:
        return sum(len(member.selectors) for member in self.members)

    @property
    def is_empty(self) -> bool:
        """Whether no example of the class is covered, not even by a locked rule."""
        return not self._cover_counts[self._weights > 0].any()

    @property
    def uncovered_weight(self) -> float:
        return float(self._weights[self._cover_counts == 0].sum())

    def compute_u_weight(self, member: CoverMember) -> float:
        """Return the weight of the examples that only `member` covers."""
        return float(self._weights[member.events] @ (self._cover_counts[member.events] == 1))

    def add_complex(self, selectors: SelectorMasks) -> None:
        covered = self._events.find_covered(selectors)
        positives = covered[self._weights[covered] > 0]
        self._cover_counts[positives] += 1
        self.members.append(
            CoverMember(selectors, positives, float(self._weights[positives].sum()))
        )

    def remove_member(self, member: CoverMember) -> None:
        self.members.remove(member)
        self._cover_counts[member.events] -= 1

    def truncate_members(self, options: AQOptions) -> None:
        """Remove redundant complexes and those too light for `options`, but never the last one."""
        for member in sorted(self.members, key=lambda m: m.t)[:-1]:
            if member.t < options.min_t or not self.compute_u_weight(member):
                self.remove_member(member)
        allowance = options.truncate * self._weights.sum() - self.uncovered_weight
        for member in sorted(self.members, key=lambda m: (self.compute_u_weight(m), m.t))[:-1]:
            if (u := self.compute_u_weight(member)) < options.min_u or u <= allowance:
                self.remove_member(member)
                allowance -= u

    def generalise_last_member(self) -> None:
        """Drop the selector of the only complex whose removal admits the fewest negatives."""
        (member,) = self.members
        self.remove_member(member)
        if len(member.selectors) > 1:
            negative_weights = self._events.weights.sum(axis=0) - self._weights
            candidates = [
                {a: allowed for a, allowed in member.selectors.items() if a != dropped}
                for dropped in member.selectors
            ]
            self.add_complex(
                min(candidates, key=lambda c: negative_weights[self._events.find_covered(c)].sum())
            )


def reduce_to_budget(covers: list[Cover], max_conditions: int) -> None:
    """Reduce `covers` to `max_conditions` in total, uncovering the fewest examples per condition.

    A class's last complex loses its selectors one at a time before it is removed.
    """
    excess = sum(cover.condition_count for cover in covers) - max_conditions
    while excess > 0 and any(len(cover.members) > 1 for cover in covers):
        # Removing a complex raises the u-weights of others, so each round removes only a tenth.
        pairs = [(cover, m) for cover in covers if len(cover.members) > 1 for m in cover.members]
        pairs.sort(key=lambda pair: pair[0].compute_u_weight(pair[1]) / len(pair[1].selectors))
        for cover, member in pairs[: len(pairs) // 10 + 1]:
            if excess > 0 and len(cover.members) > 1:
                cover.remove_member(member)
                excess -= len(member.selectors)
    for _ in range(excess):
        max(reversed(covers), key=lambda cover: cover.condition_count).generalise_last_member()
