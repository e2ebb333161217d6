"""The report's data for a table: its metrics, and its rows with their explanations."""

import numpy as np
import polars as pl

from rulekb import limits
from rulekb.engine.rows import RowEngine, concatenate_decisions
from rulekb.errors import RulekbError
from rulekb.evaluation.metrics import Evaluation
from rulekb.evaluation.scoring import evaluate_dataset
from rulekb.files import PathLike
from rulekb.model.explanation import Explanation
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.model.serialization import JsonObject
from rulekb.model.training import ProgressCallback
from rulekb.prediction.reasons import ReasonColumns
from rulekb.prediction.rows import TableDataset
from rulekb.views.phrases import format_percent
from rulekb.views.report.explanations import build_layouts
from rulekb.views.summary import MAX_REASONS_SHOWN

_MAX_CURVE_POINTS = 200


def build_table_content(
    engine: RowEngine, source: PathLike, target: str | None, progress: ProgressCallback
) -> JsonObject:
    """Return the report's data for the table `source`, whose true classes are in `target`.

    Misclassified rows come first, then the least confident. Rows beyond the limit on explanations
    get only their strongest reasons, and those beyond the limit on rows are omitted.
    """
    dataset = TableDataset(engine, source, target)
    dataset.find_target_column(required=target is not None)
    if not (batches := list(dataset.iter_batches(progress))):
        raise RulekbError("has no rows to report on", source)
    decisions = concatenate_decisions(batch.decisions for batch in batches)
    predicted, confidence = decisions.index, np.where(decisions.index < 0, 0, decisions.confidence)
    truths = [0 * batch.row_numbers if batch.truth is None else batch.truth for batch in batches]
    truth = np.hstack(truths, dtype=np.int64) - 1  # Class indices, or -1 if unlabelled.
    is_wrong = (truth >= 0) & (truth != predicted)
    row_indices = np.lexsort((confidence, ~is_wrong))[: limits.MAX_REPORT_ROWS]
    row_numbers = (row_indices + 1).tolist()
    cells = pl.concat([batch.cells for batch in batches], how="vertical_relaxed")[row_indices]
    values = np.hstack([batch.input_values for batch in batches])[:, row_indices]

    def explain_row(index: int) -> Explanation:
        has_unseen = UNSEEN_CODE in values[:, index]
        unseen = dataset.encoder.find_unseen_categories(cells, index) if has_unseen else None
        return engine.explain(values[:, index], None, unseen)

    explanations = ((number, explain_row(index)) for index, number in enumerate(row_numbers))
    layouts = build_layouts(explanations, engine.rulebase, progress)
    unexplained = values[:, len(layouts) :]
    reasons = ReasonColumns(engine, MAX_REASONS_SHOWN).build_frame(
        unexplained, engine.classify(unexplained)
    )
    return {
        "table": {
            "classNames": dataset.classes,
            "columns": cells.columns,
            "counts": np.bincount(predicted + 1, minlength=len(dataset.classes) + 1).tolist(),
            "notes": dataset.notes,
            "numbers": row_numbers,
            "predicted": predicted[row_indices].tolist(),
            "truth": truth[row_indices].tolist(),
            "confidence": confidence[row_indices].round(6).tolist(),
            # Formatted as in the explanations, so that no confidence is rounded in two ways.
            "confidenceTexts": list(map(format_percent, confidence[row_indices].tolist())),
            "cells": [["" if cell is None else str(cell) for cell in row] for row in cells.rows()],
            "explanations": layouts,
            "shortReasons": reasons.rows(),
        },
        "metrics": _serialize_metrics(evaluate_dataset(dataset)) if truth.max() >= 0 else None,
    }


def _serialize_metrics(evaluation: Evaluation) -> JsonObject:
    """Return the metrics, with each ROC curve as points (false positive rate, recall)."""
    curves = {}
    for name in evaluation.class_auc:
        if evaluation.positive in (None, name) and (curve := evaluation.curve(name)):
            counts = np.column_stack((curve.false_positives, curve.true_positives))
            points = counts / counts[-1]
            # The sum of both coordinates rises from 0 to 2, so this subsamples the curve evenly.
            indices = np.unique(points.sum(1).searchsorted(np.linspace(0, 2, _MAX_CURVE_POINTS)))
            curves[name] = points[indices].round(3).tolist()
    return evaluation.to_dict() | {
        "rocCurves": curves,
        "currentThreshold": evaluation.decision_threshold,
    }
