"""The pages of the input images, split into sections that are small enough to label live."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rulekb.errors import RulekbError
from rulekb.io.images.discovery import find_images, list_subdirectories
from rulekb.io.images.raster import Raster
from rulekb.io.images.sources import open_pages
from rulekb.io.images.stacking import get_section, open_stacks
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.io.masks.dataset_files import find_adjacent_shape_files
from rulekb.limits import TUI_SIDE
from rulekb.model import RuleBase
from rulekb.model.pixels import LabelledImage, Window
from rulekb.workspace.inputs import InputOptions


@dataclass(frozen=True)
class Page:
    """The page at `index` of an image file, whose pages are `rasters`."""

    rasters: tuple[Raster, ...]
    index: int

    @property
    def raster(self) -> Raster:
        return self.rasters[self.index]

    @property
    def path(self) -> Path:
        assert self.raster.path
        return self.raster.path.resolve()

    @property
    def key(self) -> tuple[Path, int]:
        """The identity of the page, which is the same each time that its file is opened."""
        return self.path, self.index


@dataclass(frozen=True)
class GroundTruth:
    """A page with its true labels. Label 0 is unlabelled, and label k is `class_names[k - 1]`."""

    image: LabelledImage
    class_names: tuple[str, ...]


@dataclass(frozen=True)
class ImageSection:
    """A whole page, or one `window` of a page that is too large to label at once."""

    page: Page
    window: Window
    truth: GroundTruth | None

    @property
    def is_whole_page(self) -> bool:
        return self.window.shape == self.page.raster.shape

    @property
    def name(self) -> str:
        """The display name. It includes the directory if that names the image's class."""
        path = self.page.path
        in_class_directory = self.truth is not None and path.parent.name in self.truth.class_names
        name = f"{path.parent.name}/{path.name}" if in_class_directory else path.name
        name += f" page {self.page.index + 1}" if len(self.page.rasters) > 1 else ""
        return name if self.is_whole_page else f"{name} from {self.window.left},{self.window.top}"


def list_image_sections(
    options: InputOptions, rulebase: RuleBase
) -> tuple[list[ImageSection], list[RulekbError]]:
    """Return the sections of all images in `options.paths`, and the errors from reading them.

    An unreadable image is skipped. An image with unreadable labels is listed without them.
    """
    errors: list[RulekbError] = []
    truths: dict[str, GroundTruth] = {}
    paths = [Path(path) for path in options.paths]
    self_labelled_paths = [
        path
        for path in paths
        if (path.is_dir() and list_subdirectories(path)) or find_adjacent_shape_files(path)
    ]
    for data in [paths if len(paths) > 1 else paths[0]] if options.masks else self_labelled_paths:
        try:
            images = data if isinstance(data, Path) else find_images(data)
            truths |= read_ground_truth(images, options, rulebase if rulebase.classes else None)
        except RulekbError as error:
            errors.append(error)
    sections: list[ImageSection] = []
    files = find_images(paths)
    stacks = open_stacks(files, options.reading)
    for path in files:
        try:
            rasters = tuple(get_section(stacks, page) for page in open_pages(path))
            rasters[0].check_compression_ratio()
        except RulekbError as error:
            errors.append(error)
        else:
            sections += split_into_sections(rasters, truths)
    return sections, errors


def split_into_sections(
    rasters: tuple[Raster, ...], truths: dict[str, GroundTruth]
) -> Iterator[ImageSection]:
    """Yield the sections of one file's pages. `truths` is keyed by `Raster.name`."""
    for index, raster in enumerate(rasters):
        is_small = raster.shape[0] * raster.shape[1] <= TUI_SIDE**2
        for window in [raster.window] if is_small else raster.window.iter_tiles(TUI_SIDE):
            yield ImageSection(Page(rasters, index), window, truths.get(raster.name))


def read_ground_truth(
    data: Path | list[Path] | list[Raster], options: InputOptions, rulebase: RuleBase | None
) -> dict[str, GroundTruth]:
    """Return the true labels of each page in `data`, keyed by `Raster.name`."""
    image_set = read_labelled_images(
        data,
        options.masks,
        options.classes,
        options.zero,
        reading=options.reading,
        rulebase=rulebase,
        keep_resolution=True,
    ).images
    class_names = tuple(definition.name for definition in image_set.classes)
    return {image.name: GroundTruth(image, class_names) for image in image_set.images}
