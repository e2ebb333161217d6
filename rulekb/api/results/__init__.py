"""The result types of the public API.

Lower layers return plain dataclasses. Each class in this package extends one of them with its
view, so that it prints in a shell and in a notebook. Views are imported on first display, and the
modules are split so that a result for an image never imports the table reader.
"""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from rulekb.display import Displayable
from rulekb.model import RuleBase
from rulekb.model.explanation import Explanation

if TYPE_CHECKING:
    from rich.console import RenderableType


class DisplayableResult(Displayable):
    """The first base of a class that adds a view to a dataclass from a lower layer."""

    @classmethod
    def from_data(cls, data: Any, **overrides: object) -> Self:
        """Copy the fields of the dataclass `data`, replacing or adding those in `overrides`."""
        values = {member.name: getattr(data, member.name) for member in fields(data)}
        return cls(**values | overrides)


@dataclass(frozen=True, repr=False)
class DisplayableExplanation(DisplayableResult, Explanation):
    """Why a pixel, region or row got its label. `label` is None for unknown."""

    rulebase: RuleBase = field(kw_only=True)

    @property
    def summary(self) -> str:
        """The label and its main cause, in one sentence."""
        return str(self.to_dict()["summary"])

    @property
    def reasons(self) -> list[dict[str, Any]]:
        """Each `rule` that supports the label, with its `share` and `text`, strongest first."""
        return list(self.to_dict()["reasons"])

    def to_dict(self) -> dict[str, Any]:
        """Return what `rulekb explain --json` prints."""
        from rulekb.views.explanation_json import serialize_explanation

        return serialize_explanation(self, self.rulebase)

    def __rich__(self) -> "RenderableType":
        from rulekb.views.explanation import render_explanation

        return render_explanation(self, self.rulebase)
