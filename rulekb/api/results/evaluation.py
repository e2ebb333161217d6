"""The results of `evaluate` and `cross_validate`, and the report of a fit."""

from typing import TYPE_CHECKING

from rulekb.api.results import DisplayableResult
from rulekb.evaluation.metrics import Evaluation
from rulekb.evaluation.scoring import TrainingReport

if TYPE_CHECKING:
    from rich.console import RenderableType


class DisplayableEvaluation(DisplayableResult, Evaluation):
    """A confusion matrix and the metrics derived from it."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.evaluation import render_evaluation

        return render_evaluation(self)


class DisplayableTrainingReport(DisplayableResult, TrainingReport):
    """What the learner measured and decided."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.evaluation import render_training

        return render_training(self)


def wrap_evaluation(evaluation: Evaluation) -> DisplayableEvaluation:
    """Make `evaluation` and each of its groups displayable."""
    groups = {name: wrap_evaluation(group) for name, group in evaluation.groups.items()}
    return DisplayableEvaluation.from_data(evaluation, groups=groups)


def wrap_training_report(report: TrainingReport) -> DisplayableTrainingReport:
    """Make `report` and its held-out evaluation displayable."""
    held_out = report.held_out and wrap_evaluation(report.held_out)
    return DisplayableTrainingReport.from_data(report, held_out=held_out)
