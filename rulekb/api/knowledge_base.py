"""The public class `KnowledgeBase`. Each method imports what it needs when it is called."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rulekb import store
from rulekb.api.image_backend import ImageBackend
from rulekb.api.keywords import check_keywords
from rulekb.api.options import (
    OverwritePolicy,
    PredictionOptions,
    RegionOptions,
    list_sources,
)
from rulekb.api.overview import build_overview, select_rules
from rulekb.api.table_backend import TableBackend
from rulekb.display import Displayable
from rulekb.errors import RulekbError
from rulekb.files import EditedFile, PathLike, require_distinct_from_inputs
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.language import format_rulebase
from rulekb.model import Rule, RuleBase
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.inputs import Data, LabelOptions, is_path, parse_match

if TYPE_CHECKING:
    from rich.console import RenderableType

    from rulekb.api.checks import CheckReport
    from rulekb.api.regions import RegionList
    from rulekb.api.results import DisplayableExplanation
    from rulekb.api.results.answers import (
        DisplayableAnswer,
        DisplayableCounterfactual,
        DisplayableWhatIf,
    )
    from rulekb.api.results.evaluation import DisplayableEvaluation, DisplayableTrainingReport
    from rulekb.api.results.images import DisplayableLabelImage
    from rulekb.api.results.proposals import DisplayableProposals
    from rulekb.api.results.tables import (
        DisplayableClassCounts,
        DisplayablePredictions,
        DisplayableRowMatches,
    )
    from rulekb.evaluation.scoring import TrainingReport
    from rulekb.io.masks.legend import LegendSource
    from rulekb.io.masks.mask import ZeroMode
    from rulekb.learners.authorship import AuthorshipRecord
    from rulekb.learners.examples import ClassWeights
    from rulekb.prediction.classify_images import LabelledFiles
    from rulekb.queries.find import RegionMatches

Case = Mapping[str, object]
"""Values by attribute name. An attribute that is omitted counts as missing."""


@check_keywords
def open(path: PathLike, revision: int | None = None) -> KnowledgeBase:
    """Load a `.rules` file, or a `.db` file at `revision` (by default the last one)."""
    return KnowledgeBase(store.load_rulebase(path, revision), path=path)


class KnowledgeBase(Displayable):
    """An immutable rule base with the operations on it. `refit` returns a new knowledge base.

    The methods share these keywords:

    - `match` (`evidence`, `strict` or `flexible`) overrides the mode that the rules declare.
    - `closed_set=True` always gives the best known class, and never unknown.
    - For images, `page` selects a page of a stack (from 1), `reading` says how to read the pixel
      values, `tile` is the side of a tile in pixels, and `threads` is the number of threads.
    - `progress` is called with the name of a stage and the fraction of it that is done.
    - An output replaces only a file that rulekb wrote and nobody edited, unless `force` is set.

    Work that depends on the type of input is delegated to an `ImageBackend` or a `TableBackend`.
    """

    def __init__(
        self,
        rulebase: RuleBase,
        *,
        path: PathLike | None = None,
        training: TrainingReport | None = None,
        source: store.Source | None = None,
        authorship: AuthorshipRecord | None = None,
    ) -> None:
        self.rulebase = rulebase
        self.path = path
        self._training = training
        self._source = source
        self._authorship = authorship
        self._backend = ImageBackend(rulebase) if rulebase.image else TableBackend(rulebase)

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return self.rulebase.class_names

    @property
    def text(self) -> str:
        """The text of the rule file."""
        return format_rulebase(self.rulebase)

    @property
    def training(self) -> DisplayableTrainingReport | None:
        """The learner's report, if these rules come directly from `learn` or `refit`."""
        if self._training is None:
            return None
        from rulekb.api.results.evaluation import wrap_training_report

        return wrap_training_report(self._training)

    @property
    def source(self) -> store.Source | None:
        """The data that the rules were last fitted to, and the options of that fit."""
        return self._source or store.find_last_source(self.path)

    @property
    def authorship(self) -> AuthorshipRecord:
        """A digest of each learned statement. The others are the user's, and survive relearning."""
        from rulekb.api.relearning import load_authorship

        return self._authorship or load_authorship(self.rulebase, self.path)

    @property
    def pixels_only(self) -> KnowledgeBase:
        """These rules without their region stage."""
        return KnowledgeBase(replace(self.rulebase, regions=None), path=self.path)

    @check_keywords
    def rules(self, class_name: str | None = None, attribute: str | None = None) -> list[Rule]:
        """List all rules, or only those that support `class_name` and that use `attribute`."""
        return select_rules(self.rulebase, class_name, attribute)

    def info(self) -> dict[str, Any]:
        """Return what `rulekb info --json` prints."""
        return build_overview(self.rulebase, self.path)

    @check_keywords
    def save(
        self,
        path: PathLike,
        message: str = "Save",
        replacing: KnowledgeBase | None = None,
        *,
        force: bool = False,
    ) -> int | None:
        """Add a revision to a `.db` file and return its number, or write a `.rules` file.

        If `replacing` is given, raise unless the file still contains those rules.
        """
        from rulekb.api.saving import prepare_rules_output

        output = path
        if store.is_rule_file(path) and replacing:
            output = EditedFile(path, force=force)
        elif store.is_rule_file(path):
            output = prepare_rules_output(path, self.rulebase, self.path, force)
        revision = store.save_rulebase(
            output,
            self.rulebase,
            message,
            source=self._source,
            expected=replacing.rulebase if replacing else None,
            learned=self._authorship,
            force=force,
        )
        self.path = path
        return revision

    @check_keywords
    def export(
        self,
        format: str | None = None,
        output: PathLike | None = None,
        *,
        match: str | None = None,
        closed_set: bool = False,
        table: str | None = None,
        dialect: str | None = None,
        probabilities: bool = False,
        force: bool = False,
    ) -> bytes:
        """Return the rules as `rules`, `json`, `sql` or `onnx`, and write them to any `output`.

        The default `format` follows the suffix of `output`, or is `rules`. An SQL query reads
        `table` (default `data`), is written in `dialect` (default `sqlite`), and can also select
        the class `probabilities`.
        """
        from rulekb.api.exports import export_rulebase
        from rulekb.api.saving import prepare_rules_output

        if output is not None:
            require_distinct_from_inputs(output, [self.path])
            if store.is_database(output) and not force:
                message = "is a database, or named like one; 'rulekb import' stores rules in one"
                raise RulekbError(message, output)
            output = prepare_rules_output(output, self.rulebase, self.path, force)
        return export_rulebase(
            self.rulebase,
            format,
            output,
            match=parse_match(match),
            closed_set=closed_set,
            table=table,
            dialect=dialect,
            probabilities=probabilities,
        )

    @check_keywords
    def check(
        self,
        data: Data = None,
        *,
        masks: Data = None,
        classes: LegendSource | None = None,
        zero: ZeroMode | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        target: str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> CheckReport:
        """Report problems in the rules and, with `data`, each rule's coverage and precision."""
        from rulekb.api.checks import check_text

        label_options = LabelOptions(masks, classes, zero, reading, target)
        return check_text("rules", self.text, data, label_options, progress)

    @check_keywords
    def classify(
        self,
        source: Data,
        *,
        match: str | None = None,
        closed_set: bool = False,
        probabilities: bool = False,
        reasons: int = 0,
        page: int | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        tile: int | None = None,
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> DisplayableLabelImage | DisplayablePredictions:
        """Label one image, or the rows of a table, in memory.

        `probabilities` adds a map for each class to an image's result. `reasons` is the number of
        reasons to give for each row of a table.
        """
        options = PredictionOptions(
            parse_match(match), closed_set, page, reading, tile, threads, progress
        )
        return self._backend.classify_source(source, options, probabilities, reasons)

    @check_keywords
    def classify_files(
        self,
        inputs: Data,
        output: PathLike,
        *,
        match: str | None = None,
        closed_set: bool = False,
        probabilities: bool = False,
        reasons: int = 0,
        set_aside: PathLike | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        tile: int | None = None,
        threads: int | None = None,
        scheduler: str | None = None,
        force: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> LabelledFiles | DisplayableClassCounts:
        """Label images into the directory `output`, or tables into the CSV file `output`.

        Memory does not grow with the input, unless the rules have a region stage. Images run on
        the Dask cluster at `scheduler` if it is given, and each one that fails is listed in the
        result's `failed`. For tables, `reasons` is the number of reasons for each row, and
        `set_aside` is a file that receives the unreadable rows.
        """
        if is_path(inputs):
            inputs = [inputs]
        elif isinstance(inputs, Iterator):
            inputs = list(inputs)
        options = PredictionOptions(
            parse_match(match), closed_set, None, reading, tile, threads, progress
        )
        return self._backend.classify_files(
            inputs,
            output,
            options,
            OverwritePolicy(self.path, force),
            probabilities=probabilities,
            reasons=reasons,
            set_aside=set_aside,
            scheduler=scheduler,
        )

    @check_keywords
    def explain(
        self,
        source: Data,
        *,
        at: tuple[int, int] | None = None,
        region: int | None = None,
        row: int | None = None,
        why_not: str | None = None,
        match: str | None = None,
        closed_set: bool = False,
        page: int | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        tile: int | None = None,
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> DisplayableExplanation:
        """Explain the label of the pixel `at` (x, y from 0), or of a `region` or `row` (from 1).

        `why_not` names a class to compare the label with.
        """
        from rulekb.api.results import DisplayableExplanation

        options = PredictionOptions(
            parse_match(match), closed_set, page, reading, tile, threads, progress
        )
        explanation, _ = self._backend.explain_sample(source, at, region, row, why_not, options)
        return DisplayableExplanation.from_data(explanation, rulebase=self.rulebase)

    @check_keywords
    def propose(
        self,
        source: Data,
        should_be: str,
        *,
        at: tuple[int, int] | None = None,
        region: int | None = None,
        row: int | None = None,
        data: Data = None,
        masks: Data = None,
        classes: LegendSource | None = None,
        zero: ZeroMode | None = None,
        target: str | None = None,
        match: str | None = None,
        closed_set: bool = False,
        page: int | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        progress: ProgressCallback = ignore_progress,
    ) -> DisplayableProposals:
        """Propose up to three small edits that give a pixel, region or row the class `should_be`.

        The edits are evaluated on `data`, which is labelled as for `learn`. It defaults to
        all labelled data: `source`, the training data and the saved strokes.
        """
        from rulekb.api.proposals import propose_on_labelled_data
        from rulekb.api.results.proposals import DisplayableProposals

        options = PredictionOptions(parse_match(match), closed_set, page, reading)
        explanation, select_samples = self._backend.explain_sample(
            source, at, region, row, should_be, options
        )
        proposals = propose_on_labelled_data(
            explanation,
            select_samples(),
            source if data is None else data,
            LabelOptions(masks, classes, zero, reading, target),
            training_source=self.source if data is None else None,
            rules_path=self.path if data is None else None,
            progress=progress,
        )
        return DisplayableProposals.from_data(proposals)

    @check_keywords
    def evaluate(
        self,
        data: Data,
        *,
        masks: Data = None,
        classes: LegendSource | None = None,
        zero: ZeroMode | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        target: str | None = None,
        match: str | None = None,
        closed_set: bool = False,
        folds: int | None = None,
        by: str | None = None,
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> DisplayableEvaluation:
        """Compare the predicted labels with the true classes of `data`, given as for `learn`.

        On a table, `folds` cross-validates the method and options that learned these rules, and
        `by` names a column whose values group the rows for separate evaluations.
        """
        from rulekb.api.results.evaluation import wrap_evaluation
        from rulekb.evaluation.scoring import evaluate_dataset
        from rulekb.prediction.datasets import open_dataset

        self._backend.check_evaluation(data, folds, by)
        label_options = LabelOptions(masks, classes, zero, reading, target)
        if folds is None:
            dataset = open_dataset(
                self.rulebase,
                data,
                label_options,
                truth_required=True,
                match=parse_match(match),
                closed_set=closed_set,
                threads=threads,
            )
            return wrap_evaluation(evaluate_dataset(dataset, progress, by))
        from rulekb.api.fitting import cross_validate_table
        from rulekb.api.relearning import PreviousRules

        label_options.reject_image_options()
        previous = PreviousRules(self.rulebase, self.source, self.authorship)
        training_options = previous.restore_options(target)
        options = PredictionOptions(parse_match(match), closed_set, progress=progress)
        return cross_validate_table(data, training_options, previous, folds, options)

    @check_keywords
    def refit(
        self,
        data: Data,
        output: PathLike | None = None,
        *,
        masks: Data = None,
        classes: LegendSource | None = None,
        zero: ZeroMode | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        target: str | None = None,
        weight: str | None = None,
        class_weight: ClassWeights = None,
        seed: int | None = None,
        fresh: bool = False,
        force: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> KnowledgeBase:
        """Keep the conditions, and fit the weights and statistics to `data`, given as for `learn`.

        The new rules are saved to `output` if it is given, which may be the file of these rules.
        Options that are not given take their recorded values, unless `fresh` is set.
        """
        from rulekb.api.fitting import refit_rules
        from rulekb.api.relearning import PreviousRules
        from rulekb.api.saving import check_refit_output
        from rulekb.api.training_options import TrainingOptions
        from rulekb.learners.authorship import update_authorship_record

        is_same_file = output is not None and check_refit_output(
            output, self.rulebase, self.path, [data, masks, classes], force
        )
        options = TrainingOptions(
            masks, classes, zero, reading, target, weight, class_weight, seed=seed
        )
        previous = PreviousRules(self.rulebase, self.source, self.authorship)
        training_data = self._backend.open_training_data(data)
        training, source = refit_rules(previous, training_data, options, fresh, progress)
        authorship = update_authorship_record(previous.authorship, self.rulebase, training.rulebase)
        refitted = KnowledgeBase(
            training.rulebase, training=training, source=source, authorship=authorship
        )
        if output is not None:
            refitted.save(output, "Refit", replacing=self if is_same_file else None, force=force)
        return refitted

    @check_keywords
    def regions(
        self,
        image: Data,
        output: PathLike | Sequence[PathLike] | None = None,
        *,
        class_name: str | None = None,
        min_pixels: int = 1,
        top: int | None = None,
        max_listed: int | None = None,
        pixel_coordinates: bool = False,
        force: bool = False,
        match: str | None = None,
        closed_set: bool = False,
        page: int | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        tile: int | None = None,
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> RegionList:
        """List the regions of an image, a directory or a list of images, numbered as in `explain`.

        The regions are also written to each `output`: a `.csv` file or, for one image, a
        `.geojson`, `.tif` or `.png` file. `class_name` and `min_pixels` filter them, and `top`
        keeps that many of each image, largest first. `max_listed` limits only the returned list,
        whose regions may then lack `measurements`. `pixel_coordinates` writes GeoJSON in pixels
        even if the image is georeferenced. Each image that fails is listed in the result's
        `failed`; if all do, the call raises.
        """
        options = PredictionOptions(
            parse_match(match), closed_set, page, reading, tile, threads, progress
        )
        selection = RegionOptions(class_name, min_pixels, top, max_listed, pixel_coordinates)
        policy = OverwritePolicy(self.path, force)
        return self._backend.list_regions(list_sources(image), output, options, selection, policy)

    @check_keywords
    def find(
        self,
        source: Data,
        rule: str,
        output: PathLike | None = None,
        *,
        decided: bool = False,
        top: int | None = None,
        force: bool = False,
        match: str | None = None,
        closed_set: bool = False,
        page: int | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        tile: int | None = None,
        threads: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> DisplayableRowMatches | RegionMatches:
        """Find the rows or regions where `rule` fires, and write them to `output` if it is given.

        With `decided`, find those that would get another label without the rule. `top` keeps that
        many rows, or that many regions of each image, largest first. Images are given, and their
        errors reported, as for `regions`.
        """
        options = PredictionOptions(
            parse_match(match), closed_set, page, reading, tile, threads, progress
        )
        policy = OverwritePolicy(self.path, force)
        return self._backend.find_matches(source, rule, output, decided, top, options, policy)

    @check_keywords
    def case(
        self,
        table: Data,
        row: int,
        changes: Case | None = None,
        *,
        match: str | None = None,
        closed_set: bool = False,
    ) -> dict[str, object]:
        """Return `row` (from 1) of `table` as a case for the queries, with `changes` applied."""
        from rulekb.prediction.rows import read_row_as_case
        from rulekb.queries.answers import apply_case_changes

        engine = self._backend.get_row_engine(match, closed_set)
        return apply_case_changes(engine, read_row_as_case(engine, table, row), changes or {})

    @check_keywords
    def ask(
        self,
        case: Case,
        *,
        why_not: str | None = None,
        match: str | None = None,
        closed_set: bool = False,
    ) -> DisplayableAnswer:
        """Label `case` and explain the label. `why_not` names a class to compare it with."""
        from rulekb.api.results.answers import DisplayableAnswer
        from rulekb.queries.answers import explain_case

        engine = self._backend.get_row_engine(match, closed_set)
        return DisplayableAnswer.from_data(explain_case(engine, case, why_not))

    @check_keywords
    def what_if(
        self, case: Case, changes: Case, *, match: str | None = None, closed_set: bool = False
    ) -> DisplayableWhatIf:
        """Compare the label and scores of `case` before and after `changes`."""
        from rulekb.api.results.answers import wrap_what_if
        from rulekb.queries.answers import evaluate_what_if

        engine = self._backend.get_row_engine(match, closed_set)
        return wrap_what_if(evaluate_what_if(engine, case, changes))

    @check_keywords
    def counterfactual(
        self,
        case: Case,
        to: str | None = None,
        *,
        fixed: Collection[str] = (),
        match: str | None = None,
        closed_set: bool = False,
    ) -> DisplayableCounterfactual | None:
        """Search for the smallest change to `case` that gives the class `to`, or any other class.

        The attributes in `fixed` keep their values. Returns None if no change is found.
        """
        from rulekb.api.results.answers import wrap_counterfactual
        from rulekb.queries.answers import find_counterfactual

        engine = self._backend.get_row_engine(match, closed_set)
        counterfactual = find_counterfactual(engine, case, to, fixed)
        return None if counterfactual is None else wrap_counterfactual(counterfactual)

    @check_keywords
    def report(
        self,
        source: PathLike,
        output: PathLike,
        *,
        target: str | None = None,
        match: str | None = None,
        closed_set: bool = False,
        page: int | None = None,
        reading: Reading = DEFAULT_READ_OPTIONS,
        force: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> tuple[RulekbError, ...]:
        """Write an HTML report on an image, a directory of images or a table to `output`.

        `target` names the column of a table that contains the true classes. Returns the errors of
        the images that could not be read. The report lists them, and covers the other images.
        """
        from rulekb.views.report import write_report

        output = OverwritePolicy(self.path, force).prepare_output(output, [source])
        self._backend.check_report(source, target, PredictionOptions(page=page, reading=reading))
        return write_report(
            self.rulebase,
            source,
            output,
            page=page,
            target=target,
            match=parse_match(match),
            closed_set=closed_set,
            reading=reading,
            progress=progress,
        )

    def __rich__(self) -> RenderableType:
        from rulekb.views.listing import render_listing

        return render_listing(self.rulebase)
