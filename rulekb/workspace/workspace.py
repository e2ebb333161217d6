"""The workspace, which creates the components of an editing session and connects them.

A front end calls the components' methods, which return at once, and listens to their events.
Changes propagate in this order:

    editor, brush -> draft -> labels -> inspector -> navigator
                   browser -^
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rulekb.errors import RulekbError
from rulekb.files import PathLike
from rulekb.io.tables.sources import is_table
from rulekb.prediction.inputs import check_input_type
from rulekb.workspace.browser import ImageBrowser, InputBrowser, TableBrowser
from rulekb.workspace.brush import Brush
from rulekb.workspace.draft import Draft, find_unused_path
from rulekb.workspace.editor import RuleEditor
from rulekb.workspace.events import Notifier
from rulekb.workspace.heatmaps import Heatmap, View, compute_heatmap
from rulekb.workspace.images import ImageLabelling
from rulekb.workspace.inputs import InputOptions, is_rules_path
from rulekb.workspace.inspector import Inspector
from rulekb.workspace.jobs import JobRunner
from rulekb.workspace.labelling import Labelling
from rulekb.workspace.live_labels import LiveLabels
from rulekb.workspace.navigator import MisclassificationNavigator, RowNavigator
from rulekb.workspace.outputs import OutputWriter
from rulekb.workspace.proposals import EditProposals
from rulekb.workspace.revisions import RevisionLog
from rulekb.workspace.saving import DraftSaver
from rulekb.workspace.table_actions import TableActions
from rulekb.workspace.training import InteractiveTraining

if TYPE_CHECKING:
    from rulekb.workspace.tables import TableLabelling


class Workspace:
    """The components that `ImageWorkspace` and `TableWorkspace` have in common."""

    navigator: MisclassificationNavigator
    saver: DraftSaver

    def __init__(
        self, draft: Draft, options: InputOptions, browser_type: type[InputBrowser]
    ) -> None:
        self.draft = draft
        self.jobs = jobs = JobRunner()
        self.notifier = notifier = Notifier()
        self.editor = RuleEditor(draft)
        self.revisions = RevisionLog(draft, jobs)
        self.browser = browser_type(draft, options, jobs, notifier)
        self.labels: LiveLabels[Labelling] = LiveLabels(draft, self.browser, jobs)
        self.inspector = Inspector(self.browser, self.labels, jobs)
        self.proposals = EditProposals(
            draft, self.browser, self.labels, self.inspector, jobs, notifier
        )
        self.outputs = OutputWriter(draft, self.browser, jobs, notifier)

    @staticmethod
    def open(
        paths: Sequence[PathLike], options: InputOptions | None = None, draft: Draft | None = None
    ) -> ImageWorkspace | TableWorkspace:
        """Create the type of workspace that suits the rules. No image or table is read yet.

        If the first of `paths` is a rule file or knowledge base, it provides the rules. Otherwise
        they come from `draft`, or there are none yet. The other paths replace `options.paths`.
        """
        options = options or InputOptions()
        for path in (*paths, options.masks, options.classes):
            if path is not None and not os.path.exists(path):
                raise RulekbError("there is no such file or directory", path)
        if is_rules_path(paths[0]):
            draft, paths = Draft.load_file(Path(paths[0])), paths[1:]
        elif draft:
            draft = draft.copy_without_listeners()
        else:
            draft = Draft(find_unused_path(Path(f"{Path(paths[0]).resolve().stem}.db")))
        for path in paths:
            if not draft.is_blank:
                check_input_type(draft.rulebase, path)
            elif is_table(path):
                message = "is a table, which needs rules: name a knowledge base first, or learn one"
                raise RulekbError(f"{message} with 'rulekb learn'", path)
        workspace_type = (
            ImageWorkspace if draft.is_blank or draft.rulebase.image else TableWorkspace
        )
        return workspace_type(draft, replace(options, paths=tuple(paths)))


class TableWorkspace(Workspace):
    """A workspace for tables, which adds what-if queries, rule tests and refitting."""

    browser: TableBrowser
    labels: LiveLabels[TableLabelling]
    navigator: RowNavigator

    def __init__(self, draft: Draft, options: InputOptions) -> None:
        super().__init__(draft, options, TableBrowser)
        browser, labels, jobs, notifier = self.browser, self.labels, self.jobs, self.notifier
        self.navigator = RowNavigator(browser, labels, self.inspector, jobs, notifier)
        self.table_actions = TableActions(draft, browser, labels, self.inspector, jobs, notifier)
        self.saver = DraftSaver(draft, jobs, notifier)


class ImageWorkspace(Workspace):
    """A workspace for images, which adds the brush, training from its strokes, and heatmaps."""

    browser: ImageBrowser
    labels: LiveLabels[ImageLabelling]

    def __init__(self, draft: Draft, options: InputOptions) -> None:
        super().__init__(draft, options, ImageBrowser)
        browser, labels, jobs, notifier = self.browser, self.labels, self.jobs, self.notifier
        self.navigator = MisclassificationNavigator(browser, labels, self.inspector, jobs, notifier)
        self.brush = Brush(draft, browser, jobs, notifier)
        self.training = InteractiveTraining(draft, browser, self.brush, jobs, notifier)
        self.saver = DraftSaver(draft, jobs, notifier, self.training)

    def name_draft_after(self, image_path: Path) -> None:
        """If there are no classes yet, move the draft next to `image_path`.

        Strokes that were saved for that image then reappear.
        """
        if not self.brush.classes:
            self.draft.reset_to_file(find_unused_path(image_path.with_suffix(".db")))

    def request_heatmap(
        self,
        view: View,
        class_name: str | None,
        displayed: Heatmap | None,
        on_result: Callable[[Heatmap | None], object],
    ) -> None:
        """Pass the heatmap for `view` to `on_result`, or None if that view has no heatmap.

        Its subject is the selected rule, the selected attribute, or the class `class_name`. If the
        `displayed` heatmap is still up to date, `on_result` is not called.
        """
        labelling, rule, attribute = self.labels.current, self.editor.rule, self.editor.attribute
        subject = {
            View.RULE: rule.name if rule else None,
            View.PROBABILITY: class_name,
            View.ATTRIBUTE: attribute.name if attribute else None,
            View.UNCERTAINTY: "",
        }.get(view)
        description = f"draw the {view} map"
        self.jobs.cancel_job(description)
        if labelling is None or subject is None:
            on_result(None)
        elif displayed is None or displayed.key != (labelling, view, subject):
            self.jobs.start_job(
                description, lambda job: compute_heatmap(labelling, view, subject), on_result
            )
