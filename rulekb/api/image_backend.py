"""The operations of a `KnowledgeBase` whose rules are for images.

`TableBackend` has the same methods. Each one imports what it needs when it is called.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from rulekb.api.options import (
    OverwritePolicy,
    PredictionOptions,
    RegionOptions,
    list_sources,
)
from rulekb.errors import OptionError, RulekbWarning
from rulekb.files import PathLike
from rulekb.model import RuleBase
from rulekb.prediction.inputs import Data, is_path, reject_options, require_images

if TYPE_CHECKING:
    from rulekb.api.regions import ImageBatch, RegionList
    from rulekb.api.results.images import DisplayableLabelImage
    from rulekb.api.training_data import ImageData
    from rulekb.model.explanation import Explanation
    from rulekb.prediction.classify_images import LabelledFiles
    from rulekb.prediction.datasets import SampleSelection
    from rulekb.prediction.image_prediction import ImagePrediction
    from rulekb.queries.find import RegionMatches


@dataclass(frozen=True)
class ImageBackend:
    """Applies `rulebase` to images, and rejects tables and the options for them."""

    rulebase: RuleBase

    def classify_source(
        self, source: Data, options: PredictionOptions, probabilities: bool, reasons: int
    ) -> DisplayableLabelImage:
        from rulekb.api.results.images import DisplayableLabelImage

        reject_options("a table", reasons=reasons or None)
        prediction = self._open_image(source, options)
        if prediction.pages:
            advice = "select another with `page`, or label all with classify_files()"
            message = (
                f"{prediction.raster.name} of {len(prediction.pages):,} is labelled; {advice}."
            )
            warnings.warn(message, RulekbWarning, stacklevel=1)
        return DisplayableLabelImage.from_prediction(prediction, probabilities)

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
    ) -> LabelledFiles:
        from rulekb.prediction.classify_images import classify_images

        reject_options("a table", reasons=reasons or None, set_aside=set_aside)
        if len(inputs) == 1:  # Among several inputs, a table is one of the failed files.
            require_images(inputs[0])
        return classify_images(
            self.rulebase,
            inputs,
            output,
            match=options.match,
            closed_set=options.closed_set,
            probabilities=probabilities,
            tile=options.tile,
            threads=options.threads,
            scheduler=scheduler,
            reading=options.reading,
            force=policy.force,
            progress=options.progress,
        )

    def explain_sample(
        self,
        source: Data,
        at: tuple[int, int] | None,
        region: int | None,
        row: int | None,
        why_not: str | None,
        options: PredictionOptions,
    ) -> tuple[Explanation, Callable[[], SampleSelection]]:
        """Return the explanation of a pixel or region, and a function that selects its pixels."""
        require_images(source)
        if row is not None or (at is None) == (region is None):
            raise OptionError("these rules are for images: give either `at=(X, Y)` or `region=N`")
        prediction = self._open_image(source, options)
        if at is None:
            from rulekb.prediction.stacks import explain_region

            return explain_region(prediction, region or 0, why_not)
        x, y = map(int, at)
        return prediction.explain_at(x, y, why_not), partial(prediction.select_pixel, x, y)

    def list_regions(
        self,
        images: Sequence[Data],
        output: PathLike | Sequence[PathLike] | None,
        options: PredictionOptions,
        selection: RegionOptions,
        policy: OverwritePolicy,
    ) -> RegionList:
        from rulekb.api.regions import list_regions

        return list_regions(self._plan_batch(images, output, options, policy), selection)

    def find_matches(
        self,
        source: Data,
        rule: str,
        output: PathLike | None,
        decided: bool,
        top: int | None,
        options: PredictionOptions,
        policy: OverwritePolicy,
    ) -> RegionMatches:
        from rulekb.api.regions import list_matches

        batch = self._plan_batch(list_sources(source), output, options, policy)
        return list_matches(batch, rule, decided, top)

    def check_report(self, source: Data, target: str | None, options: PredictionOptions) -> None:
        require_images(source)
        reject_options("a table", target=target)

    def check_evaluation(self, data: Data, folds: int | None, by: str | None) -> None:
        reject_options("a table", folds=folds, by=by)

    def open_training_data(self, data: Data) -> ImageData:
        from rulekb.api.training_data import ImageData

        require_images(data)
        return ImageData(data)

    def get_row_engine(self, match: str | None, closed_set: bool) -> NoReturn:
        raise OptionError("these rules are for images, and this question is for a table")

    def _plan_batch(
        self,
        inputs: Sequence[Data],
        output: PathLike | Sequence[PathLike] | None,
        options: PredictionOptions,
        policy: OverwritePolicy,
    ) -> ImageBatch:
        """List the images and stacks of `inputs`, which are images or directories."""
        from rulekb.api.regions import ImageBatch, prepare_region_outputs
        from rulekb.io.images.output_directory import find_input_images
        from rulekb.io.images.stacking import group_sections

        images: Sequence[Data] = inputs
        if all(map(is_path, inputs)):
            inputs = find_input_images(inputs)
            images = group_sections(inputs, options.reading)
        outputs = prepare_region_outputs(output, inputs, policy)
        return ImageBatch(
            self.rulebase, images, partial(self._open_image, options=options), outputs
        )

    def _open_image(self, source: Data, options: PredictionOptions) -> ImagePrediction:
        from rulekb.prediction.image_prediction import ImagePrediction

        require_images(source)
        return ImagePrediction(
            self.rulebase,
            source,
            page=options.page,
            match=options.match,
            closed_set=options.closed_set,
            reading=options.reading,
            tile=options.tile,
            threads=options.threads,
            progress=options.progress,
        )
