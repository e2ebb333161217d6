"""The manifest of an output directory, extended by which labels came from which image."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from rulekb.errors import RulekbWarning
from rulekb.files import Manifest, compute_file_digest, get_stat_signature
from rulekb.files.manifest import DamagedManifestError
from rulekb.io.images.class_areas import Area

OVERLAY_SUFFIX = ".overlay.jpg"


class LabelRecord(NamedTuple):
    """A labelled image. It is stored as a JSON array, so the order of the fields is fixed.

    Attributes:
        image: The path of the image as the user gave it.
        real_path: The path with symbolic links resolved.
        stat_signature: Changes whenever the image file or one of its sidecars does.
        settings_key: Changes with the rules and options. It is empty if the labels are outdated.
        output_digests: The digest of each output file, by file name.
        image_digest: Identifies the image after it has been moved.
    """

    image: str
    real_path: str
    stat_signature: str
    settings_key: str
    output_digests: dict[str, str]
    areas: list[Area]
    image_digest: str

    def matches_image(self, image: Path) -> bool:
        """Return whether the file `image` has the content that was labelled."""
        with suppress(OSError):
            return (
                get_stat_signature(image) == self.stat_signature
                or compute_file_digest(image) == self.image_digest
            )
        return False


class LabelManifest(Manifest):
    """Stores a `LabelRecord` for each label file, and the output stems that runs have reserved.

    A run reserves its stems so that a concurrent run chooses different ones. All values are stored
    as JSON, which can represent file names that are not valid Unicode.
    """

    SCHEMA = f"""{Manifest.SCHEMA}
    create table if not exists results (labels text primary key, entry text);
    create table if not exists reserved (stem text primary key, source text);
    """

    def load_records(self) -> dict[str, LabelRecord]:
        """Return the records by the name of their label file, oldest first."""
        rows = self._fetch_rows("select labels, entry from results order by rowid")
        try:
            records = {json.loads(name): LabelRecord(*json.loads(entry)) for name, entry in rows}
        except (TypeError, ValueError) as error:
            raise self._build_damage_error("has a record in an unsupported format") from error
        return {
            name: record._replace(areas=[Area(*fields) for fields in record.areas])
            for name, record in records.items()
        }

    def save_record(self, label_name: str, record: LabelRecord) -> None:
        self._execute_many("insert or replace into results values (?, ?)", [(label_name, record)])

    def register_digests(self, digests: Mapping[str, str]) -> None:
        """Register the files as the base class does, and delete the record that they replace."""
        with self.transaction():
            super().register_digests(digests)
            self._execute_many("delete from results where labels = ?", zip(digests))

    def load_reservations(self) -> dict[str, str]:
        """Return the real path of the image for each stem that a run has reserved."""
        rows = self._fetch_rows("select stem, source from reserved")
        return {json.loads(stem): json.loads(real_path) for stem, real_path in rows}

    def reserve_stems(self, real_paths: Mapping[str, str]) -> None:
        self._execute_many("insert or replace into reserved values (?, ?)", real_paths.items())

    def release_stems(self, stems: Iterable[str]) -> None:
        self._execute_many("delete from reserved where stem = ?", zip(stems))

    def _check_integrity(self) -> None:
        super()._check_integrity()
        self.load_records()

    def _execute_many(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self.transaction() as database:
            database.executemany(statement, [tuple(map(json.dumps, row)) for row in rows])


def find_previous_outputs(files: Iterable[Path]) -> Iterator[Path]:
    """Yield those `files` that rulekb wrote, including label images that a user has corrected."""
    for directory, directory_files in groupby(files, lambda file: file.parent):
        try:
            with closing(Manifest(directory)) as manifest:
                if os.access(manifest.path, os.R_OK):
                    yield from (file for file in directory_files if _is_output(manifest, file))
        except DamagedManifestError:
            message = "is damaged, so earlier outputs in its directory count as inputs"
            warnings.warn(f"{manifest.path}: {message}", RulekbWarning, stacklevel=1)


def _is_output(manifest: Manifest, file: Path) -> bool:
    return manifest.is_unmodified_output(file) or (
        bool(manifest.get_digests(file))
        and manifest.is_unmodified_output(file.with_suffix(OVERLAY_SUFFIX))
    )
