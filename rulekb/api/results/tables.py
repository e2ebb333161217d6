"""The results of `classify`, `classify_files` and `find` on tables."""

from typing import TYPE_CHECKING

from rulekb.api.results import DisplayableResult
from rulekb.prediction.classify_tables import ClassCounts
from rulekb.prediction.rows import Predictions
from rulekb.queries.find import RowMatches

if TYPE_CHECKING:
    from rich.console import RenderableType


class DisplayablePredictions(DisplayableResult, Predictions):
    """The label, confidence and scores of each row."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.labels import render_predictions

        return render_predictions(self)


class DisplayableClassCounts(DisplayableResult, ClassCounts):
    """The number of rows that were written with each label."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.labels import render_class_counts

        return render_class_counts(self)


class DisplayableRowMatches(DisplayableResult, RowMatches):
    """The rows on which a rule fired, or whose label it decided."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.labels import render_row_matches

        return render_row_matches(self)
