"""The label of an explanation with its margin, and the notes that qualify it."""

from collections.abc import Iterator
from typing import NamedTuple

from rulekb.language.literals import format_number
from rulekb.model import Match
from rulekb.model.explanation import Explanation
from rulekb.names import join_names
from rulekb.views.phrases import format_against_bounds, format_class_score


class Verdict(NamedTuple):
    """`margin` follows the label in a sentence, as in ` (78%), ahead of b (22%)`.

    `notes` are sentences about a tie, the novelty test and undeclared values.
    """

    label: str | None
    margin: str
    notes: tuple[str, ...]


def build_verdict(explanation: Explanation) -> Verdict:
    """Return the verdict of `explanation`. A label that is certain has no margin."""
    label, runner_up, margin = explanation.label, explanation.runner_up, ""
    is_binary = explanation.match is Match.STRICT and {*explanation.scores.values()} <= {0, 1}
    if label is not None and not (is_binary or explanation.override or explanation.otherwise):
        margin = f" ({format_class_score(explanation, label)})"
        if runner_up is not None:
            relation = "not" if is_decided_by_costs(explanation) else "ahead of"
            margin += f", {relation} {runner_up} ({format_class_score(explanation, runner_up)})"
    return Verdict(label, margin, tuple(_iter_notes(explanation)))


def is_decided_by_costs(explanation: Explanation) -> bool:
    """Return whether the runner-up would have won without the misclassification costs."""
    probabilities, runner_up = explanation.probabilities, explanation.runner_up
    is_spatial = explanation.window_degrees or explanation.sample_count > 1
    if not (probabilities and runner_up) or is_spatial or explanation.override:
        return False
    is_more_probable = probabilities[runner_up] > probabilities[explanation.best] + 1e-6
    return is_more_probable or explanation.tie[:1] == (runner_up,)


def _iter_notes(explanation: Explanation) -> Iterator[str]:
    unknown = explanation.unknown
    if unknown is None and len(explanation.tie) > 1 and not is_decided_by_costs(explanation):
        unmatched = explanation.match is Match.STRICT and not any(explanation.scores.values())
        yield (
            f"{'No cover matched, so it is a' if unmatched else 'A'} tie between "
            f"{join_names(explanation.tie)}. {explanation.best} wins it: "
            "the larger t-weight goes first, then the class declared first."
        )
    if unknown and unknown.reason == "unlike its class":
        excess = format_against_bounds(unknown.excess, [unknown.tolerance], 3)
        yield (
            f"The excess over the usual ranges of {explanation.best} is {excess}, "
            f"and the tolerance is {format_number(unknown.tolerance)}."
            + (" Its neighbourhood decides, and is unlike it." if round(unknown.spatial, 2) else "")
        )
    yield from (
        f"{name} = {value!r} was never seen in training, so only selectors with <> hold on it."
        for name, value in explanation.unseen.items()
    )
