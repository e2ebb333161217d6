"""The list of input tables or image sections, of which one is loaded at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulekb.errors import RulekbError
from rulekb.files import PathLike
from rulekb.model import RuleBase
from rulekb.names import join_names
from rulekb.workspace.arrays import ArrayPages, open_array_pages
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Event, Notifier
from rulekb.workspace.images import OpenImage
from rulekb.workspace.inputs import InputOptions
from rulekb.workspace.jobs import JobRunner
from rulekb.workspace.labelling import CursorPosition, OpenInput
from rulekb.workspace.pages import ImageSection, Page, list_image_sections, split_into_sections

if TYPE_CHECKING:
    from rulekb.workspace.tables import OpenTable

_MAX_REPORTED_ERRORS = 3


class InputBrowser(ABC):
    """Loads the selected input in the background.

    Attributes:
        names: The display name of each input.
        index: The index in `names` of the selected input.
        data: The selected input. It is None while it is loading, and if loading failed.
        input_selected: Emitted when `index` is set, even if there are no inputs.
        loading_started: Emitted after `data` is cleared.
        loading_finished: Emitted after loading has succeeded or failed.
    """

    def __init__(
        self, draft: Draft, options: InputOptions, jobs: JobRunner, notifier: Notifier
    ) -> None:
        self._draft, self.options, self._jobs, self._notifier = draft, options, jobs, notifier
        self.names: list[str] = []
        self.index = 0
        self.data: OpenInput | None = None
        self.is_loading = False
        self.input_selected = Event[()]()
        self.loading_started, self.loading_finished = Event[()](), Event[()]()

    @abstractmethod
    def load_inputs(self) -> None:
        """List the inputs and select the first. Connect all listeners before calling this."""

    @abstractmethod
    def get_source(self) -> tuple[PathLike, int | None]:
        """Return the path of the selected input and, for an image, its page number from 1."""

    @abstractmethod
    def _read_input(self, index: int, rulebase: RuleBase) -> OpenInput:
        """Read the input at `index`. This runs in a background thread."""

    @property
    def has_labelled_images(self) -> bool:
        return False

    @property
    def initial_position(self) -> CursorPosition | None:
        return self.data.initial_position if self.data else None

    def select_input(self, index: int) -> None:
        """Load the input at `index`, modulo the number of inputs."""
        self.index = index = index % max(len(self.names), 1)
        self.input_selected.emit()
        if not self.names:
            return
        self.data, self.is_loading = None, True
        self.loading_started.emit()
        rulebase, finish = self._draft.rulebase, self._finish_loading
        self._jobs.start_job(
            "open the input", lambda job: self._read_input(index, rulebase), finish, finish
        )

    def _finish_loading(self, data: OpenInput | None = None) -> None:
        self.data, self.is_loading = data, False
        self.loading_finished.emit()
        if data and data.messages:
            self._notifier.post_message("\n".join(data.messages))


class TableBrowser(InputBrowser):
    """Each input is one table."""

    data: OpenTable | None

    def load_inputs(self) -> None:
        self.names = [Path(path).name for path in self.options.paths]
        self.select_input(0)

    def get_source(self) -> tuple[PathLike, None]:
        return self.options.paths[self.index], None

    def _read_input(self, index: int, rulebase: RuleBase) -> OpenTable:
        from rulekb.workspace.tables import OpenTable

        return OpenTable(self.options.paths[index], rulebase, self.options)


class ImageBrowser(InputBrowser):
    """Each input is one of `sections`."""

    data: OpenImage | None
    sections: tuple[ImageSection, ...] = ()

    @property
    def section(self) -> ImageSection:
        return self.sections[self.index]

    @property
    def has_labelled_images(self) -> bool:
        return any(section.truth for section in self.sections)

    def load_inputs(self) -> None:
        def show_sections(listing: tuple[list[ImageSection], list[RulekbError]]) -> None:
            sections, errors = listing
            self._add_sections(sections)
            for error in errors[:_MAX_REPORTED_ERRORS]:
                self._jobs.failed.emit("read all inputs", error)
            if files := [str(error.file) for error in errors[_MAX_REPORTED_ERRORS:]]:
                self._notifier.post_message(f"Also could not read {join_names(files, 5)}.")
            self.select_input(0)

        options, rulebase = self.options, self._draft.rulebase
        if options.paths:
            self._jobs.start_job(
                "open the images", lambda job: list_image_sections(options, rulebase), show_sections
            )

    def add_array(
        self,
        array: Any,
        is_rgb: bool,
        file_path: Path | None,
        name: str,
        on_added: Callable[[ArrayPages], object],
    ) -> None:
        """Add the sections of a viewer's array. See `open_array_pages` for the parameters."""

        def add_pages(pages: ArrayPages) -> None:
            listed_keys = {section.page.key for section in self.sections}
            sections = split_into_sections(pages.rasters, {})
            self._add_sections([s for s in sections if s.page.key not in listed_keys])
            on_added(pages)

        self._jobs.start_job(
            "open the image",
            lambda job: open_array_pages(array, is_rgb, file_path, name),
            add_pages,
        )

    def cancel_add_array(self) -> None:
        self._jobs.cancel_job("open the image")

    def find_section(
        self, pages: ArrayPages, leading_index: tuple[int, ...], x: int, y: int
    ) -> int:
        """Return the index of the section nearest to the array element `(*leading_index, y, x)`."""
        page = Page(pages.rasters, pages.get_page_index(leading_index))
        height, width = page.raster.shape
        y, x, key = min(max(y, 0), height - 1), min(max(x, 0), width - 1), page.key
        return next(
            index
            for index, section in enumerate(self.sections)
            # The page index is compared first, because computing a key accesses the file system.
            if section.page.index == page.index and section.page.key == key
            if y < section.window.bottom and x < section.window.right
        )

    def get_source(self) -> tuple[PathLike, int]:
        return self.section.page.path, self.section.page.index + 1

    def _add_sections(self, sections: list[ImageSection]) -> None:
        self.sections += tuple(sections)
        self.names += [section.name for section in sections]

    def _read_input(self, index: int, rulebase: RuleBase) -> OpenImage:
        return OpenImage(self.sections[index], rulebase, self.options)
