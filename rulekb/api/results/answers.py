"""The results of `ask`, `what_if` and `counterfactual`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rulekb.api.results import DisplayableExplanation, DisplayableResult
from rulekb.queries.answers import Answer, Counterfactual, WhatIf

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True, repr=False)
class DisplayableAnswer(DisplayableExplanation, Answer):
    """The label of one case with its explanation."""

    def to_dict(self) -> dict[str, Any]:
        """Return what `rulekb ask --json` prints."""
        return super().to_dict() | {
            "not_given": list(self.not_given),
            "could_change": list(self.could_change),
            "needed": list(self.needed),
            "ignored": list(self.ignored),
        }

    def __rich__(self) -> "RenderableType":
        from rulekb.views.answers import render_answer

        return render_answer(self)


class DisplayableWhatIf(DisplayableResult, WhatIf):
    """The answers for a case before and after some changes."""

    before: DisplayableAnswer
    after: DisplayableAnswer

    def to_dict(self) -> dict[str, Any]:
        """Return what `rulekb ask --what-if ... --json` prints."""
        return {
            "changes": [
                {name: _encode_infinity(value) for name, value in change._asdict().items()}
                for change in self.changes
            ],
            "moved": self.moved,
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
        }

    def __rich__(self) -> "RenderableType":
        from rulekb.views.answers import render_what_if

        return render_what_if(self)


class DisplayableCounterfactual(DisplayableWhatIf, Counterfactual):
    """The smallest change found that gives another class, with its alternatives."""

    alternatives: tuple["DisplayableCounterfactual", ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of a what-if, with `proven` and `alternatives`."""
        alternatives = [alternative.to_dict() for alternative in self.alternatives]
        return {"proven": self.proven, **super().to_dict(), "alternatives": alternatives}


def wrap_what_if(what_if: WhatIf) -> DisplayableWhatIf:
    """Make `what_if` and both of its answers displayable."""
    return DisplayableWhatIf.from_data(
        what_if,
        before=DisplayableAnswer.from_data(what_if.before),
        after=DisplayableAnswer.from_data(what_if.after),
    )


def wrap_counterfactual(counterfactual: Counterfactual) -> DisplayableCounterfactual:
    """Make `counterfactual`, its answers and its alternatives displayable."""
    return DisplayableCounterfactual.from_data(
        counterfactual,
        before=DisplayableAnswer.from_data(counterfactual.before),
        after=DisplayableAnswer.from_data(counterfactual.after),
        alternatives=tuple(map(wrap_counterfactual, counterfactual.alternatives)),
    )


def _encode_infinity(value: object) -> object:
    """Return an infinite `value` as a string, because JSON has no number for it."""
    return str(value) if value in (math.inf, -math.inf) else value
