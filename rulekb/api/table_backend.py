"""The operations of a `KnowledgeBase` whose rules are for a table.

`ImageBackend` has the same methods. Each one imports what it needs when it is called.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from rulekb.api.options import (
    OverwritePolicy,
    PredictionOptions,
    RegionOptions,
)
from rulekb.errors import OptionError, RulekbError
from rulekb.files import PathLike
from rulekb.model import RuleBase
from rulekb.prediction.inputs import Data, parse_match, reject_options, require_table

if TYPE_CHECKING:
    from rulekb.api.results.tables import (
        DisplayableClassCounts,
        DisplayablePredictions,
        DisplayableRowMatches,
    )
    from rulekb.api.training_data import TableData
    from rulekb.engine.rows import RowEngine
    from rulekb.model.explanation import Explanation
    from rulekb.prediction.datasets import SampleSelection


@dataclass(frozen=True)
class TableBackend:
    """Applies `rulebase` to tables, and rejects images and the options for them."""

    rulebase: RuleBase
    _engines: dict[tuple[str | None, bool], RowEngine] = field(default_factory=dict)

    def classify_source(
        self, source: Data, options: PredictionOptions, probabilities: bool, reasons: int
    ) -> DisplayablePredictions:
        """Label the rows. `probabilities` is unused: the result computes them on demand."""
        from rulekb.api.results.tables import DisplayablePredictions
        from rulekb.prediction.classify_tables import classify_rows

        engine = self._prepare_engine([source], options)
        reject_options("images", tile=options.tile, threads=options.threads)
        return DisplayablePredictions.from_data(classify_rows(engine, source, reasons))

    def classify_files(
        self,
        inputs: Data,
        output: PathLike,
        options: PredictionOptions,
        policy: OverwritePolicy,
        *,
        probabilities: bool,
        reasons: int,
        set_aside: PathLike | None,
        scheduler: str | None,
    ) -> DisplayableClassCounts:
        from rulekb.api.results.tables import DisplayableClassCounts
        from rulekb.prediction.classify_tables import classify_to_csv

        reject_options("images", scheduler=scheduler)
        sources = inputs if isinstance(inputs, list | tuple) else ()
        engine = self._prepare_engine(sources, options)
        output = policy.prepare_output(output, sources)
        if set_aside is not None:
            if os.path.realpath(set_aside) == os.path.realpath(output):
                raise OptionError("`set_aside` must be a different file from the output")
            set_aside = policy.prepare_output(set_aside, sources)
        counts = classify_to_csv(
            engine,
            inputs,
            output,
            probabilities=probabilities,
            reasons=reasons,
            set_aside=set_aside,
            progress=options.progress,
        )
        return DisplayableClassCounts.from_data(counts)

    def explain_sample(
        self,
        source: Data,
        at: tuple[int, int] | None,
        region: int | None,
        row: int | None,
        why_not: str | None,
        options: PredictionOptions,
    ) -> tuple[Explanation, Callable[[], SampleSelection]]:
        """Return the explanation of a row, and a function that selects that row."""
        from rulekb.prediction.rows import explain_row, select_row_sample

        engine = self._prepare_engine([source], options)
        if row is None or at is not None or region is not None:
            raise OptionError("these rules are for a table: say which row, with `row=N`")
        reject_options("images", tile=options.tile, threads=options.threads)
        explanation = explain_row(engine, source, row, why_not)
        return explanation, partial(select_row_sample, engine, source, row)

    def list_regions(
        self,
        images: Sequence[Data],
        output: PathLike | Sequence[PathLike] | None,
        options: PredictionOptions,
        selection: RegionOptions,
        policy: OverwritePolicy,
    ) -> NoReturn:
        require_table(images[0] if images else None)
        raise RulekbError("these rules are for a table, not for images")

    def find_matches(
        self,
        source: Data,
        rule: str,
        output: PathLike | None,
        decided: bool,
        top: int | None,
        options: PredictionOptions,
        policy: OverwritePolicy,
    ) -> DisplayableRowMatches:
        """Find the matching rows, or the first `top` of them."""
        from rulekb.api.results.tables import DisplayableRowMatches
        from rulekb.queries.find import find_rows

        engine = self._prepare_engine([source], options)
        if output is not None:
            output = policy.prepare_output(output, [source])
        matches = find_rows(engine, source, rule, decided, output, options.progress, top)
        return DisplayableRowMatches.from_data(matches)

    def check_report(self, source: Data, target: str | None, options: PredictionOptions) -> None:
        _check_inputs([source], options)

    def check_evaluation(self, data: Data, folds: int | None, by: str | None) -> None:
        require_table(data)
        if folds is not None and by is not None:
            raise OptionError("choose one of `folds` and `by`")

    def open_training_data(self, data: Data) -> TableData:
        from rulekb.api.training_data import TableData

        require_table(data)
        return TableData(data)

    def get_row_engine(self, match: str | None, closed_set: bool) -> RowEngine:
        """Return the engine for these options. It is cached, so that repeated queries are fast."""
        if (match, closed_set) not in self._engines:
            from rulekb.engine.rows import RowEngine

            engine = RowEngine(self.rulebase, parse_match(match), closed_set)
            self._engines[match, closed_set] = engine
        return self._engines[match, closed_set]

    def _prepare_engine(self, sources: Sequence[Data], options: PredictionOptions) -> RowEngine:
        _check_inputs(sources, options)
        return self.get_row_engine(options.match, options.closed_set)


def _check_inputs(sources: Sequence[Data], options: PredictionOptions) -> None:
    for source in sources:
        require_table(source)
    reject_options("images", page=options.page, reading=options.reading)
