"""The labels of one image in memory."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from rulekb.files import OutputFile, PathLike
from rulekb.io.images.class_areas import (
    Area,
    add_dissolved_counts,
    build_page_areas,
    measure_label_sizes,
    zero_nodata_areas,
)
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.label_files import build_class_palette, write_mask
from rulekb.io.images.preview import compute_preview_stride, render_palette_image
from rulekb.model import RuleBase
from rulekb.model.colours import get_class_colours
from rulekb.model.pixels import Array, Window
from rulekb.prediction.image_prediction import ImagePrediction


@dataclass(frozen=True, eq=False)
class LabelImage:
    """`labels` has shape (height, width) and holds each pixel's class number, or 0 for no class.

    `no_data` marks the zeros that have no data, as opposed to unknown; it is None if there are
    none. `probabilities` has shape (classes, height, width), if it was requested.
    """

    rulebase: RuleBase
    labels: Array
    no_data: Array | None
    probabilities: Array | None
    _geometry: Geometry
    _dissolved_counts: Array
    _is_clipped: bool

    @classmethod
    def from_prediction(cls, prediction: ImagePrediction, probabilities: bool) -> Self:
        """Label the whole page of `prediction`."""
        rulebase = prediction.rulebase
        return cls(
            rulebase,
            *prediction.label_page(probabilities),
            prediction.geometry,
            prediction.postprocessor.dissolved_counts if rulebase.regions else np.zeros(256, int),
            prediction.reading.within is not None,
        )

    @property
    def dissolved(self) -> int:
        """The number of regions that the region rules dissolved."""
        return int(self._dissolved_counts.sum())

    @property
    def legend(self) -> dict[int, str]:
        """The name of each class number."""
        return dict(zip(self.rulebase.class_numbers, self.rulebase.class_names, strict=True))

    @property
    def areas(self) -> list[Area]:
        """The area of each class, followed by those of unknown and of no data."""
        window = Window(0, 0, *self.labels.shape)
        sizes = measure_label_sizes(self.labels, self.no_data, window, self._geometry)
        areas = build_page_areas(self.rulebase, 1, sizes, self._geometry.area_unit)
        if self._is_clipped:
            areas = zero_nodata_areas(areas)
        return add_dissolved_counts(areas, [self._dissolved_counts])

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the labels as a palette PNG. `force` replaces a file that rulekb did not write."""
        colours = dict(zip(self.legend, get_class_colours(self.rulebase.classes), strict=True))
        write_mask(OutputFile(path, force=force), self.labels, colours)

    def create_preview(self) -> Image.Image:
        """Return the labels in the class colours, subsampled if the image is large."""
        stride = compute_preview_stride(self.labels.shape)
        return render_palette_image(
            self.labels[::stride, ::stride], build_class_palette(self.rulebase)
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.labels, dtype, copy=copy)
