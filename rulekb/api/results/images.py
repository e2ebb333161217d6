"""The results of `classify` and `regions` on images."""

from base64 import b64encode
from io import BytesIO
from typing import TYPE_CHECKING

from rulekb.api.results import DisplayableResult
from rulekb.prediction.label_image import LabelImage
from rulekb.prediction.region_statistics import RegionStatistics

if TYPE_CHECKING:
    from rich.console import RenderableType


class DisplayableLabelImage(DisplayableResult, LabelImage):
    """The labels of one image. It prints each class's area; a notebook also shows a preview."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.labels import render_areas

        return render_areas(self.rulebase, self.areas)

    def _repr_html_(self) -> str:
        png = BytesIO()
        self.create_preview().save(png, "PNG")
        url = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
        return f'<img alt="The labels" src="{url}">{super()._repr_html_()}'


class DisplayableRegionStatistics(DisplayableResult, RegionStatistics):
    """The number and sizes of each class's regions."""

    def __rich__(self) -> "RenderableType":
        from rulekb.views.region_statistics import render_region_statistics

        return render_region_statistics(self)
