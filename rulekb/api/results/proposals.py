"""The result of `propose`."""

from typing import TYPE_CHECKING

from rulekb.api.results import DisplayableResult
from rulekb.queries.proposals import Proposals

if TYPE_CHECKING:
    from rich.console import RenderableType


class DisplayableProposals(DisplayableResult, Proposals):
    """Edits of the rules that give a sample its correct class, best first."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.labels import render_proposals

        return render_proposals(self)
