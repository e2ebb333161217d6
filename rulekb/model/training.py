"""The input and output types of the learners."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rulekb.model.attributes import Attribute
from rulekb.model.rulebase import Cost, RuleBase

if TYPE_CHECKING:
    from rulekb.model.pixels import Array

ProgressCallback = Callable[[str, float], None]
"""Receives the name of the current stage and the completed fraction of the whole job."""


def ignore_progress(stage: str, fraction: float) -> None:
    """The default `ProgressCallback`, which does nothing."""


@dataclass(frozen=True)
class Examples:
    """Labelled training samples.

    `values` has shape (attributes, samples), and is encoded as `model.intervals` describes.
    `target`, `weights` and `groups` have shape (samples,), and `target` holds indices in
    `classes`. A validation split never separates the samples of one group. `costs` do not
    affect the fit; they only choose the label from the probabilities. `column_dependencies`
    pairs each derived column with each other column that it is computed from.
    """

    attributes: tuple[Attribute, ...]
    values: Array
    classes: tuple[str, ...]
    target: Array
    weights: Array | None = None
    groups: Array | None = None
    costs: tuple[Cost, ...] = ()
    column_dependencies: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class TrainingResult:
    """A learned rule base, with the diagnostics of its training.

    `validation_confusion` counts validation samples by (true class, predicted class).
    `importance` is each attribute's fraction of the permutation importance, in descending order.
    `accuracy_by_size` pairs a condition count with its validation accuracy.
    """

    rulebase: RuleBase
    validation_confusion: Array | None = None
    importance: tuple[tuple[str, float], ...] = ()
    accuracy_by_size: tuple[tuple[int, float], ...] = ()
    messages: tuple[str, ...] = ()
