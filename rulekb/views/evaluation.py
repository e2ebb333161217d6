"""Render the metrics of `evaluate`, and the summary that `learn` prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from statistics import pstdev
from typing import TYPE_CHECKING

from rich.console import RenderableType, group
from rich.table import Table
from rich.text import Text

from rulekb.display import format_hint
from rulekb.features.catalogue import describe_feature
from rulekb.names import join_names, pluralize
from rulekb.views.phrases import format_percent, format_rulebase_size
from rulekb.views.style import (
    create_table,
    left_column,
    render_attribute_label,
    render_bar,
    render_class_label,
    render_heading,
    render_text,
    right_column,
)

if TYPE_CHECKING:
    from rulekb.evaluation.metrics import Evaluation
    from rulekb.evaluation.scoring import TrainingReport

_MAX_MATRIX_CLASSES = 10
_MAX_CONFUSIONS_SHOWN = 10
_MAX_ATTRIBUTES_SHOWN = 5
_MAX_TRAINING_CONFUSIONS = 5
_MIN_TRAINING_CONFUSION = 0.01  # As a fraction of the true class.


@group()
def render_evaluation(evaluation: Evaluation) -> Iterator[RenderableType]:
    """Render all metrics. With many classes, the largest confusions replace the matrix."""
    yield from _render_headline(evaluation)
    yield from ("", _render_class_metrics(evaluation))
    if len(evaluation.classes) <= _MAX_MATRIX_CLASSES:
        yield from (render_heading("Confusion matrix"), _render_confusion_matrix(evaluation))
    elif confusions := _render_confusions(evaluation, _MAX_CONFUSIONS_SHOWN):
        hint = format_hint("--json has the whole matrix", ".confusion is the whole matrix")
        yield from (render_heading(f"Largest confusions{hint}"), *confusions)
    if evaluation.calibration:
        yield render_heading(f"Calibration of {evaluation.positive or 'the most probable class'}")
        yield _render_calibration(evaluation)
    if evaluation.cut_offs:
        yield render_heading(f"If {evaluation.positive} were given from each probability up")
        yield _render_thresholds(evaluation)
    if evaluation.groups:
        hint = format_hint("--json has all measures of each", ".groups has them all")
        yield from (render_heading(f"By group{hint}"), _render_groups(evaluation))


@group()
def render_training(training: TrainingReport) -> Iterator[RenderableType]:
    """Render the size of the learned rule base, its held-out accuracy and its main attributes."""
    rulebase, validation = training.rulebase, training.held_out
    yield render_text(f"Learned {format_rulebase_size(rulebase)}.", "bold")
    if not rulebase.condition_count:
        yield render_text("This method found nothing in the data that tells the classes apart.")
    if validation:
        samples = pluralize(validation.total, f"held-out {validation.unit}")
        yield render_text(f"Accuracy {format_percent(validation.accuracy)} on {samples}.")
    yield from ("", _render_learned_classes(training))
    if validation and (
        lines := _render_confusions(validation, _MAX_TRAINING_CONFUSIONS, _MIN_TRAINING_CONFUSION)
    ):
        yield from (render_heading("Classes that it confuses"), *lines)
    if training.importance:
        yield from (render_heading("Attributes that matter most"), _render_importance(training))
    if len(accuracy_by_size := dict(training.sizes)) > 1:
        hint = format_hint("choose one with --max-conditions", "choose one with max_conditions=")
        yield render_heading(f"What each size buys{hint}")
        yield create_table(
            right_column("Conditions"),
            right_column("Held-out accuracy"),
            rows=(
                (f"{condition_count:,}", format_percent(accuracy))
                for condition_count, accuracy in sorted(accuracy_by_size.items())
            ),
        )


def _render_headline(evaluation: Evaluation) -> Iterator[Text]:
    yield Text.assemble(
        (f"Accuracy {format_percent(evaluation.accuracy)}", "bold"),
        f" on {pluralize(evaluation.total, evaluation.unit)}",
        f", mean IoU {format_percent(evaluation.mean_iou)}" if evaluation.unit == "pixel" else "",
        f", {format_percent(evaluation.unknown)} unknown" if evaluation.unknown else "",
    )
    if (f1 := evaluation.object_f1) is not None:
        yield render_text(
            f"F1 of single objects {format_percent(f1)}, at an IoU over a half", "bold"
        )
    for name, (matched_count, predicted_count, true_count) in evaluation.objects.items():
        regions = pluralize(predicted_count, "region")
        yield render_text(f"  {name}: {matched_count:,} of {true_count:,} matched, among {regions}")
    if folds := evaluation.folds:
        accuracies = join_names(map(format_percent, folds), max_count=10)
        deviation = 100 * pstdev(folds)
        yield render_text(f"{len(folds)} folds: {accuracies} (deviation {deviation:.1f} points)")
    if metrics := _format_scalar_metrics(evaluation):
        yield render_text(". ".join(f"{title} {value}" for title, value in metrics.items()))


def _render_class_metrics(evaluation: Evaluation) -> Table:
    recall = evaluation.recall
    metrics = {"Recall": recall, "Precision": evaluation.precision}
    if evaluation.unit == "pixel":
        metrics["IoU"] = evaluation.iou
    elif len(class_auc := evaluation.class_auc) > 2:
        metrics["AUC"] = class_auc
    return create_table(
        left_column("Class"),
        right_column(f"{evaluation.unit.capitalize()}s"),
        *map(right_column, metrics),
        left_column(),
        rows=(
            (
                render_text(name),
                f"{counts.sum():,.0f}",
                *(_format_optional_percent(by_class.get(name)) for by_class in metrics.values()),
                render_bar(recall.get(name, 0)),
            )
            for name, counts in zip(evaluation.classes, evaluation.confusion, strict=True)
        ),
    )


def _render_confusion_matrix(evaluation: Evaluation) -> Table:
    titles = [*evaluation.classes, *(["(unknown)"] if evaluation.unknown else [])]
    table = create_table(left_column("True \\ given"), *map(right_column, titles))
    for row, name in enumerate(evaluation.classes):
        cells = (
            render_text(f"{count:,.0f}", "bold" if column == row else "" if count else "dim")
            for column, count in enumerate(evaluation.confusion[row, : len(titles)])
        )
        table.add_row(render_text(name), *cells)
    return table


def _render_confusions(
    evaluation: Evaluation, max_count: int, min_fraction: float = 0
) -> list[Text]:
    return [
        render_text(f"{format_percent(fraction)} of {true} is taken for {predicted}.")
        for true, predicted, fraction in evaluation.list_confusions()[:max_count]
        if fraction >= min_fraction
    ]


def _render_calibration(evaluation: Evaluation) -> Table:
    return create_table(
        left_column("Probability"),
        *map(right_column, ("Rows", "Predicted", "Observed")),
        rows=(
            (f"{low:.1f} to {high:.1f}", f"{row_count:,}", *map(format_percent, fractions))
            for low, high, row_count, *fractions in evaluation.calibration
        ),
    )


def _render_thresholds(evaluation: Evaluation) -> Table:
    titles = "Cut-off", "Given to", "Recall", "Precision", "Cost a row"
    table, rows = create_table(*map(right_column, titles), left_column()), evaluation.cut_offs
    min_cost = min(row.cost for row in rows)
    for threshold, *fractions, cost in rows:
        tags = {
            "these rules": threshold == evaluation.decision_threshold,
            "lowest": cost == min_cost,
        }
        table.add_row(
            f"{threshold:.3f}",
            *map(_format_optional_percent, fractions),
            f"{cost:.3f}",
            ", ".join(tag for tag, applies in tags.items() if applies),
        )
    return table


def _render_groups(evaluation: Evaluation) -> Table:
    positive, metric_titles = evaluation.positive, list(_format_scalar_metrics(evaluation))
    titles = ["Rows", "Accuracy"]
    if positive:
        titles += [f"Truly {positive}", f"Given {positive}", "Recall", "Precision"]
    table = create_table(left_column("Group"), *map(right_column, titles + metric_titles))
    for name, subset in evaluation.groups.items():
        fractions: list[float | None] = [subset.accuracy]
        if positive:
            index = subset.classes.index(positive)
            fractions += [
                subset.confusion[index].sum() / subset.total,
                subset.confusion[:, index].sum() / subset.total,
                subset.recall.get(positive),
                subset.precision.get(positive),
            ]
        metrics = _format_scalar_metrics(subset)
        table.add_row(
            render_text(name),
            f"{subset.total:,}",
            *map(_format_optional_percent, fractions),
            *(metrics.get(title, "–") for title in metric_titles),
        )
    return table


def _render_learned_classes(training: TrainingReport) -> Table:
    rulebase = training.rulebase
    recall = training.held_out.recall if training.held_out else {}
    rule_counts = Counter(rule.class_name for rule in rulebase.rules if rule.conclusions)
    accuracy_columns = [right_column("Held-out accuracy"), left_column()] if recall else []
    table = create_table(left_column("Class"), right_column("Rules"), *accuracy_columns)
    for name in rulebase.class_names:
        cells = (format_percent(recall[name]), render_bar(recall[name])) if name in recall else ()
        table.add_row(render_class_label(rulebase, name), f"{rule_counts[name]:,}", *cells)
    return table


def _render_importance(training: TrainingReport) -> Table:
    attributes = training.rulebase.attributes
    descriptions = {a.name: describe_feature(a.recipe) for a in attributes if a.recipe}
    return create_table(
        right_column("Share"),
        left_column("Attribute"),
        rows=(
            (format_percent(fraction), render_attribute_label(name, descriptions.get(name)))
            for name, fraction in list(training.importance.items())[:_MAX_ATTRIBUTES_SHOWN]
        ),
    )


def _format_scalar_metrics(evaluation: Evaluation) -> dict[str, str]:
    """Return, by title, the probability and cost metrics that `evaluation` has."""
    metrics = {
        "AUC": evaluation.auc,
        "Log loss": evaluation.log_loss,
        "Calibration error": evaluation.calibration_error,
        "Cost a row": None if evaluation.costs is None else evaluation.cost,
    }
    return {title: f"{value:.3f}" for title, value in metrics.items() if value is not None}


def _format_optional_percent(fraction: float | None) -> str:
    return "–" if fraction is None else format_percent(fraction)
