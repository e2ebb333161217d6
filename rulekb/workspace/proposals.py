"""The search for rule edits that correct the label at the cursor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from rulekb import store
from rulekb.prediction.inputs import LabelOptions
from rulekb.workspace.browser import ImageBrowser, InputBrowser
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Notifier
from rulekb.workspace.inspector import Inspector
from rulekb.workspace.jobs import Job, JobRunner
from rulekb.workspace.labelling import Labelling
from rulekb.workspace.live_labels import LiveLabels
from rulekb.workspace.training_data import iter_labelled_pages

if TYPE_CHECKING:
    from rulekb.queries.proposals import Proposals


class EditProposals:
    """Proposes edits in the background, and evaluates them on all labelled data.

    That is the inputs with true classes, the training data and the strokes. Without any of them,
    the edits are evaluated on the labels of the open input.
    """

    def __init__(
        self,
        draft: Draft,
        browser: InputBrowser,
        labels: LiveLabels[Labelling],
        inspector: Inspector,
        jobs: JobRunner,
        notifier: Notifier,
    ) -> None:
        self._draft, self._labels, self._inspector = draft, labels, inspector
        self._browser, self._jobs, self._notifier = browser, jobs, notifier

    def request_edits(self, class_name: str, on_result: Callable[[Proposals], object]) -> None:
        """Pass edits that change the label at the cursor to `class_name` to `on_result`."""
        labelling, position = self._labels.current, self._inspector.position
        if labelling is None or position is None:
            return
        path, strokes, options = self._draft.path, self._draft.strokes, self._browser.options
        sections = self._browser.sections if isinstance(self._browser, ImageBrowser) else ()

        def search_edits(job: Job) -> Proposals:
            from rulekb.api.proposals import LabelledData
            from rulekb.queries.proposals import propose_edits

            selection = labelling.select_samples(position)
            labelled = LabelledData(selection[0][0].engine, job.wrap_progress())
            labelled.add_training_data(store.find_last_source(path))
            if spec := labelling.rulebase.image:
                labelled.pages += iter_labelled_pages(
                    sections, strokes, path, spec, options.reading
                )
            else:
                for table in options.paths:
                    with labelled.note_errors("a table"):
                        labelled.add_data(table, LabelOptions(target=options.target))
            proposals = propose_edits(
                labelling.explain_label(position, class_name),
                selection,
                (labelling if labelled.is_empty else labelled).map_batches,
                job.raise_if_cancelled,
            )
            return replace(proposals, notes=labelled.notes)

        def deliver_proposals(proposals: Proposals) -> None:
            # Each proposal is a whole rule base, so applying a stale one would revert newer edits.
            if self._draft.rulebase == labelling.rulebase:
                on_result(proposals)
            else:
                self._notifier.post_message("The rules have changed, so ask for edits again.")

        self._jobs.start_job("propose edits", search_edits, deliver_proposals)
