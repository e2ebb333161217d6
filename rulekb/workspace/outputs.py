"""Files that are written with the draft's rules: HTML reports and label images."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulekb.api.knowledge_base import KnowledgeBase
from rulekb.names import pluralize
from rulekb.workspace.browser import InputBrowser
from rulekb.workspace.draft import Draft, find_unused_path
from rulekb.workspace.events import Notifier
from rulekb.workspace.jobs import Job, JobRunner

if TYPE_CHECKING:
    from rulekb.prediction.classify_images import LabelledFiles


class OutputWriter:
    """Runs the `report` and `classify` commands in the background."""

    def __init__(
        self, draft: Draft, browser: InputBrowser, jobs: JobRunner, notifier: Notifier
    ) -> None:
        self._draft, self._browser, self._jobs, self._notifier = draft, browser, jobs, notifier

    def write_report(self) -> None:
        """Ask for a path, and write the HTML report on the open input there."""
        notifier, options = self._notifier, self._browser.options
        if self._draft.is_blank or self._browser.data is None:
            notifier.post_message("A report needs rules, and an open image or table.")
            return
        knowledge_base = KnowledgeBase(self._draft.rulebase, path=self._draft.path)
        source, page_number = self._browser.get_source()

        def write_to_path(path: Path) -> None:
            notifier.post_message("Writing the report…")
            self._jobs.start_job(
                "write the report",
                lambda job: knowledge_base.report(
                    source,
                    path,
                    page=page_number,
                    target=options.target,
                    match=options.match,
                    closed_set=options.closed_set,
                    reading=options.reading,
                    progress=job.wrap_progress(),
                ),
                lambda _: notifier.post_message(f"Wrote {path}."),
            )

        default_path = find_unused_path(Path(f"{Path(source).stem}-report.html"))
        notifier.path_requested.emit("Write the HTML report to", default_path, write_to_path)

    def label_directory(self, directory: Path) -> None:
        """Classify the images in `directory` into a sibling whose name ends in `-labels`."""
        if self._draft.rulebase.image is None:
            self._notifier.post_message("Labelling a directory needs rules for images.")
            return
        knowledge_base, options = KnowledgeBase(self._draft.rulebase), self._browser.options
        output_directory = Path(f"{directory.resolve()}-labels")

        def classify_images(job: Job) -> Any:
            return knowledge_base.classify_files(
                directory,
                output_directory,
                match=options.match,
                closed_set=options.closed_set,
                reading=options.reading,
                progress=job.wrap_progress(),
            )

        def report_result(files: LabelledFiles) -> None:
            images = pluralize(len(files.done), "image")
            self._notifier.post_message(f"Labelled {images} into {output_directory}.")
            if files.failed:
                description = f"label {pluralize(len(files.failed), 'image')}"
                self._jobs.failed.emit(description, files.failed[0])

        self._notifier.post_message(f"Labelling the images in {directory}…")
        self._jobs.start_job("label the directory", classify_images, report_result)
