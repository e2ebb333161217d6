"""The effect of an edit of the rules on the labels and on the accuracy."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rulekb.errors import RulekbError
from rulekb.evaluation.scoring import build_evaluation
from rulekb.model import RuleBase
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.datasets import Batch, count_pairs, open_dataset
from rulekb.prediction.inputs import Data, LabelOptions
from rulekb.tiles import TILE_SIZE


@dataclass(frozen=True)
class EditEffect:
    """The effect on `cases` samples. The field names are keys of `rulekb diff --json`.

    `moves` counts the samples whose label changed, by (old label, new label), with None for
    unknown. `accuracy` is the old and the new accuracy, if the data has true classes.
    """

    cases: int
    unit: str
    moves: dict[tuple[str | None, str | None], int]
    accuracy: tuple[float, float] | None
    notes: tuple[str, ...]

    @property
    def changed(self) -> int:
        """The number of samples whose label changed."""
        return sum(self.moves.values())


def measure_edit_effect(
    old: RuleBase,
    new: RuleBase,
    data: Data,
    label_options: LabelOptions,
    closed_set: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> EditEffect:
    """Compare the labels of `data` under the `old` and `new` rules, matching classes by name."""
    if bool(old.image) != bool(new.image):
        raise RulekbError("one rule base is for images and the other for a table")
    # The same tile size makes the batches of both datasets cover the same samples.
    old_dataset, new_dataset = (
        open_dataset(rulebase, data, label_options, closed_set=closed_set, tile=TILE_SIZE)
        for rulebase in (old, new)
    )

    def label_batch(batch: Batch) -> tuple[Array | None, Array, Array | None]:
        return batch.truth, batch.labels, batch.no_data

    transitions, old_pairs, new_pairs = np.zeros((3, 256, 256), np.int64)
    for (old_truth, old_labels, _), (new_truth, new_labels, no_data) in zip(
        old_dataset.map_batches(label_batch),
        new_dataset.map_batches(label_batch, progress),
        strict=True,
    ):
        transitions += count_pairs(old_labels, new_labels, no_data)
        if old_truth is not None and new_truth is not None:
            old_pairs += count_pairs(old_truth, old_labels, no_data)
            new_pairs += count_pairs(new_truth, new_labels, no_data)
    accuracy = None
    if old_dataset.has_truth and new_dataset.has_truth:
        accuracy = (
            build_evaluation(old_dataset, old_pairs).accuracy,
            build_evaluation(new_dataset, new_pairs).accuracy,
        )
    old_names = dict(zip(old.class_numbers, old.class_names, strict=True))
    new_names = dict(zip(new.class_numbers, new.class_names, strict=True))
    counts = Counter(
        {
            (old_names.get(source), new_names.get(target)): int(transitions[source, target])
            for source, target in np.argwhere(transitions)
        }
    )
    moves = {pair: count for pair, count in counts.most_common() if pair[0] != pair[1]}
    advice = [f"For accuracy, {new_dataset.advice}."] if new_dataset.advice else []
    notes = (*new_dataset.notes, *advice)
    return EditEffect(counts.total(), new_dataset.unit, moves, accuracy, notes)
