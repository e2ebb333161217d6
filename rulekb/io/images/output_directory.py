"""The output directory of `classify`: planning, resuming and safely replacing its files."""

import os
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rulekb.errors import RulekbError
from rulekb.files import (
    PathLike,
    atomic_replace,
    compute_file_digest,
    get_file_identity,
    get_stat_signature,
    remove_stale_temporary_files,
    require_writable,
    translate_write_errors,
)
from rulekb.io.images.class_areas import Area, encode_legend_csv, encode_summary_csv
from rulekb.io.images.discovery import find_images
from rulekb.io.images.manifest import (
    OVERLAY_SUFFIX,
    LabelManifest,
    LabelRecord,
    find_previous_outputs,
)
from rulekb.io.images.output_names import assign_output_stems, get_label_name
from rulekb.io.images.sidecars import find_sidecars
from rulekb.model import RuleBase

LEGEND_FILE_NAME = "classes.csv"
SUMMARY_FILE_NAME = "summary.csv"


@dataclass(frozen=True)
class OutputPaths:
    """An input image and its output files. `stat_signature` is taken before the image is read."""

    image: Path
    stat_signature: str
    labels: Path
    overlay: Path
    probabilities: Path
    with_probabilities: bool

    @property
    def as_tiff(self) -> bool:
        return self.labels.suffix == ".tif"

    @property
    def files(self) -> list[Path]:
        """The files that this run writes."""
        return [self.labels, self.overlay, *[self.probabilities] * self.with_probabilities]


class OutputDirectory(AbstractContextManager["OutputDirectory"]):
    """The directory at `path` that receives the labels of `rulebase`. Runs may share it.

    `settings_key` identifies everything except the image that determines a label. With `force`,
    any file that is not an input may be replaced.
    """

    def __init__(
        self, path: Path, rulebase: RuleBase, settings_key: str, force: bool = False
    ) -> None:
        if os.path.isfile(path):
            raise RulekbError("is a file, but the labels of images require a directory", path)
        require_writable(path / SUMMARY_FILE_NAME)
        self.path = path
        self._settings_key = settings_key
        self._force = force
        self._manifest = LabelManifest(path)
        self._legend = encode_legend_csv(
            zip(rulebase.class_numbers, rulebase.class_names, strict=True)
        )
        self._legend_lock = threading.Lock()
        self._is_legend_written = False
        self._inputs: list[Path] = []
        self._previous_records: dict[str, LabelRecord] = {}
        self._reserved_stems: dict[str, str] = {}

    def __exit__(self, *exception: object) -> None:
        with closing(self._manifest), suppress(RulekbError):
            if self._reserved_stems:
                self._manifest.release_stems(self._reserved_stems)

    def plan_outputs(
        self, inputs: Iterable[PathLike], probabilities: bool
    ) -> tuple[list[OutputPaths], list[str]]:
        """Reserve output paths for the images in `inputs`; return them and any messages.

        If an output would replace a protected file, this raises before anything is written.
        """
        self._inputs = list(map(Path, inputs))
        images = find_input_images(self._inputs)
        if self._force:
            with translate_write_errors(self._manifest.path):
                self._manifest.discard_if_damaged()
        snapshot = self._manifest.load_records(), self._manifest.load_reservations()
        batch = self._choose_paths(images, probabilities, *snapshot)
        with translate_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        with self._manifest.transaction():
            self._previous_records = self._manifest.load_records()
            current = self._previous_records, self._manifest.load_reservations()
            if current != snapshot:  # Another run has changed the manifest in the meantime.
                batch = self._choose_paths(images, probabilities, *current)
            self._reserved_stems = {
                paths.labels.stem.casefold(): os.path.realpath(paths.image) for paths in batch
            }
            self._manifest.reserve_stems(self._reserved_stems)
        remove_stale_temporary_files(self.path)
        renamed = [paths for paths in batch if paths.labels.stem != paths.image.stem]
        return batch, [
            f"{len(renamed):,} image(s) share a name with another, so {example.image} gives "
            f"{example.labels.name}; {SUMMARY_FILE_NAME} lists every pair."
            for example in renamed[:1]
        ]

    def find_completed_areas(self, paths: OutputPaths) -> list[Area] | None:
        """Return the recorded areas if an earlier run left exactly the files of `paths`."""
        record = self._find_current_record(paths)
        if record is None or record.real_path != os.path.realpath(paths.image):
            return None
        is_intact = all(
            file.is_file() and record.output_digests.get(file.name) == compute_file_digest(file)
            for file in paths.files
        )
        return record.areas if is_intact else None

    @contextmanager
    def stage_outputs(self, paths: OutputPaths, areas: list[Area]) -> Iterator[list[Path]]:
        """Yield temporary paths for `paths.files`, and move them into place on success.

        The block must write the files and fill the list `areas`, which is then recorded.
        """
        with ExitStack() as stack:
            temporary_paths = [stack.enter_context(atomic_replace(file)) for file in paths.files]
            with translate_write_errors(paths.labels):
                yield temporary_paths
            digests = {
                file.name: compute_file_digest(temporary_path)
                for file, temporary_path in zip(paths.files, temporary_paths, strict=True)
            }
            for file in paths.files:
                self._require_replaceable(file)
            image_digest = compute_file_digest(paths.image)
            self._write_legend()
            self._manifest.register_digests(digests)
            if not paths.with_probabilities:  # Keep earlier probabilities only if still valid.
                record = self._find_current_record(paths)
                if record and (digest := record.output_digests.get(paths.probabilities.name)):
                    digests[paths.probabilities.name] = digest
                else:
                    self._remove_outputs([paths.probabilities])
        record = LabelRecord(
            image=str(paths.image),
            real_path=os.path.realpath(paths.image),
            stat_signature=paths.stat_signature,
            settings_key=self._settings_key,
            output_digests=digests,
            areas=areas,
            image_digest=image_digest,
        )
        self._manifest.save_record(paths.labels.name, record)

    def write_summary(
        self, batch: Sequence[OutputPaths], failed: Collection[OutputPaths]
    ) -> list[str]:
        """Summarise all images that these settings have labelled here, and return any messages.

        The `failed` images of `batch` lose the outputs that other settings gave them.
        """
        previous_keys = {record.settings_key for record in self._previous_records.values()}
        if len(failed) == len(batch) and self._settings_key not in previous_keys:
            return []
        self._write_legend()
        for paths in failed:
            record = self._previous_records.get(paths.labels.name)
            if record and record.settings_key != self._settings_key:
                self._remove_outputs([paths.labels, paths.overlay, paths.probabilities])
        batch_order = {paths.labels.name: index for index, paths in enumerate(batch)}
        records = self._invalidate_records(
            {*self._find_outdated_labels(batch_order), *(paths.labels.name for paths in failed)}
        )
        while True:  # Repeat if a concurrent run finished an image while the summary was written.
            existing = [name for name in records if (self.path / name).exists()]
            current = [
                name for name in existing if records[name].settings_key == self._settings_key
            ]
            current.sort(key=lambda name: batch_order.get(name, -1))
            results = ((records[name].image, name, records[name].areas) for name in current)
            self._write_file(SUMMARY_FILE_NAME, encode_summary_csv(results))
            if records == (records := self._manifest.load_records()):
                break
        stale = [name for name in existing if records[name].settings_key != self._settings_key]
        return [
            f"{len(stale):,} other label image(s) in {self.path}, such as {example}, came from "
            "other rules or options, or from images that have changed or gone. "
            f"{LEGEND_FILE_NAME} and {SUMMARY_FILE_NAME} do not describe them."
            for example in stale[:1]
        ]

    def _choose_paths(
        self,
        images: Sequence[Path],
        probabilities: bool,
        records: dict[str, LabelRecord],
        reservations: dict[str, str],
    ) -> list[OutputPaths]:
        """Choose the outputs of `images`, and raise if one may not be written."""
        stems = assign_output_stems(images, self.path, records, reservations)
        batch = [
            OutputPaths(
                image=image,
                stat_signature=" ".join(
                    get_stat_signature(file) for file in (image, *find_sidecars(image)) if file
                ),
                labels=self.path / get_label_name(image, stems[image]),
                overlay=self.path / f"{stems[image]}{OVERLAY_SUFFIX}",
                probabilities=self.path / f"{stems[image]}.probabilities.tif",
                with_probabilities=probabilities,
            )
            for image in images
        ]
        input_identities = set(map(get_file_identity, images)) - {None}
        for file in (file for paths in batch for file in paths.files):
            if get_file_identity(file) in input_identities:
                raise RulekbError(
                    "is an input, and would be replaced; choose another output directory", file
                )
            self._require_replaceable(file)
        self._require_replaceable(self.path / SUMMARY_FILE_NAME)
        if not self._has_current_legend():
            self._require_replaceable(self.path / LEGEND_FILE_NAME)
        return batch

    def _find_current_record(self, paths: OutputPaths) -> LabelRecord | None:
        """Return the earlier record for `paths` if the image and the settings are unchanged."""
        record = self._previous_records.get(paths.labels.name)
        expected = paths.stat_signature, self._settings_key
        return (
            record if record and (record.stat_signature, record.settings_key) == expected else None
        )

    def _find_outdated_labels(self, batch_names: Collection[str]) -> Iterator[str]:
        """Yield other label files whose image has changed or has left a searched directory."""
        inputs = [Path(os.path.realpath(path)) for path in self._inputs]
        searched = {path if path.is_dir() else path.parent for path in inputs}
        for name, record in self._previous_records.items():
            image = Path(record.real_path)
            is_expected = os.path.exists(image) or not searched.isdisjoint(image.parents)
            is_candidate = is_expected and record.settings_key and name not in batch_names
            if is_candidate and not record.matches_image(image):
                yield name

    def _invalidate_records(self, label_names: set[str]) -> dict[str, LabelRecord]:
        """Mark the records of `label_names` as outdated, and return all records."""
        with self._manifest.transaction():
            records = self._manifest.load_records()
            for name in label_names & records.keys():
                records[name] = records[name]._replace(settings_key="")
                self._manifest.save_record(name, records[name])
        return records

    def _require_replaceable(self, path: Path) -> None:
        if not self._force:
            with translate_write_errors(path):
                self._manifest.require_replaceable(path)

    def _remove_outputs(self, paths: Iterable[Path]) -> None:
        """Delete those `paths` that rulekb wrote and nobody has edited."""
        for path in filter(self._manifest.is_unmodified_output, filter(Path.exists, paths)):
            with translate_write_errors(path):
                path.unlink()

    def _has_current_legend(self) -> bool:
        path = self.path / LEGEND_FILE_NAME
        return path.is_file() and path.read_bytes() == self._legend

    def _write_legend(self) -> None:
        with self._legend_lock:
            if not self._is_legend_written and not self._has_current_legend():
                self._write_file(LEGEND_FILE_NAME, self._legend)
            self._is_legend_written = True

    def _write_file(self, name: str, content: bytes) -> None:
        with atomic_replace(self.path / name) as temporary_path:
            temporary_path.write_bytes(content)
            self._require_replaceable(self.path / name)
            self._manifest.register_digests({name: compute_file_digest(temporary_path)})


def find_input_images(inputs: Sequence[PathLike]) -> list[Path]:
    """List each image in the files and directories `inputs` once.

    Earlier outputs of rulekb are skipped, unless there is no other image.
    """
    files = find_images(inputs)
    outputs = set(find_previous_outputs(files))
    images: dict[str, Path] = {}
    for image in [file for file in files if file not in outputs] or files:
        images.setdefault(os.path.abspath(image), image)
    if not images:
        raise RulekbError("there is no image to label")
    return list(images.values())
