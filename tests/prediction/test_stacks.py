"""Rules that read neighbouring sections, and the outputs for a stack."""

import csv

import numpy as np
import pytest
import tifffile
from scipy import ndimage, special

import rulekb
from rulekb.features import sections
from rulekb.io.images.options import Reading
from tests.prediction.test_cluster import local_cluster

RULES = """
image bands grey range 0..255 grid {grid} pixel 5 nm spacing 50 nm
class dark
class light
attribute shade = brightness()
rule lit: if [shade > 128 ± 128] then light +4
level 2
attribute up = above(class=light)
attribute down = mean(below(class=light), window={window})
rule under: if [up > 0.5 ± 0.5] then light +2
rule over: if [down < 0.5 ± 0.5] then dark +9
level 3
attribute near = mean(across(class=light, sections=2), window={window})
rule between: if [near > 0.5 ± 0.5] then light +6
rule still: if [shade > -1] then dark +{bias}
"""


def open_rules(directory, grid=1, window=0, bias=2.3):
    path = directory / "stack.rules"
    path.write_text(RULES.format(grid=grid, window=window, bias=bias), "utf-8")
    return rulekb.open(path)


def write_stack(path, values, spacing=50, **metadata):
    """Without a `spacing` the file is OME, because ImageJ's format implies a spacing of 1."""
    metadata["axes"] = "TZYX"[-values.ndim :]
    if spacing:
        metadata |= {"unit": "nm", "spacing": spacing}
        tifffile.imwrite(path, values, imagej=True, resolution=(0.2, 0.2), metadata=metadata)
    else:
        metadata |= {"PhysicalSizeX": 0.005, "PhysicalSizeY": 0.005}
        tifffile.imwrite(path, values, ome=True, photometric="minisblack", metadata=metadata)
    return path


def make_blobs(*shape):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=shape), (1, 3, 3), axes=(-3, -2, -1)
    )
    return (128 + 80 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def compute_expected_probabilities(volume, stride=1):
    """Compute the probability of `light` directly from the formulas of `RULES`."""

    def shift_sections(probabilities, count):
        padded = np.pad(probabilities, [(9, 9), (0, 0), (0, 0)], "reflect")
        return padded[9 + count * stride :][: len(probabilities)]

    first = special.expit(volume / 64)
    second = special.expit(2 * shift_sections(first, -1) - 9 * (1 - shift_sections(first, 1)))
    return special.expit(6 * np.mean([shift_sections(second, n) for n in (-2, -1, 1, 2)], 0) - 2.3)


def classify_file(kb, path, **options):
    (outcome,) = kb.classify_files(path, path.parent / "out", force=True, **options).done
    return outcome


@pytest.mark.parametrize(
    ("depth", "spacing", "stride"),
    [(7, 50, 1), (7, 25, 2), (7, 500, 0), (7, None, 1), (2, 50, 1), (1, 50, 1)],
)
def test_the_section_spacing_sets_the_stride_between_sections(tmp_path, depth, spacing, stride):
    volume = make_blobs(depth, 24, 40)
    path = write_stack(tmp_path / "s.tif", volume, spacing)
    probabilities = tifffile.imread(
        classify_file(open_rules(tmp_path), path, probabilities=True).probabilities
    )
    light = probabilities.reshape(depth, 2, 24, 40)[:, 1]
    np.testing.assert_allclose(light, compute_expected_probabilities(volume, stride), atol=1e-4)


def test_a_spacing_can_be_given(tmp_path):
    volume = make_blobs(7, 24, 40)
    path, reading = write_stack(tmp_path / "s.tif", volume, None), Reading(pixel_size="5x5x25nm")
    label_image = open_rules(tmp_path).classify(path, page=4, probabilities=True, reading=reading)
    np.testing.assert_allclose(
        label_image.probabilities[1], compute_expected_probabilities(volume, 2)[3], atol=1e-4
    )


def test_pages_without_a_z_axis_are_not_sections(tmp_path):
    volume = make_blobs(5, 24, 40)
    tifffile.imwrite(tmp_path / "s.tif", volume, metadata=None)
    label_image = open_rules(tmp_path).classify(tmp_path / "s.tif", page=3, probabilities=True)
    np.testing.assert_allclose(
        label_image.probabilities[1], compute_expected_probabilities(volume[2:3])[0], atol=1e-4
    )


@pytest.mark.parametrize("axes", ["TZYX", "ZTYX"])
def test_time_points_are_independent_and_outputs_have_imagej_axes(tmp_path, axes):
    series, path = make_blobs(2, 3, 24, 40), tmp_path / "s.ome.tif"
    metadata = {"axes": axes, "TimeIncrement": 1.5, "PhysicalSizeZ": 0.05}
    metadata |= {"PhysicalSizeX": 0.005, "PhysicalSizeY": 0.005}
    order = (0, 1) if axes == "TZYX" else (1, 0)
    tifffile.imwrite(
        path, np.moveaxis(series, (0, 1), order), metadata=metadata, photometric="minisblack"
    )
    outcome = classify_file(open_rules(tmp_path), path, probabilities=True)
    for output in outcome.labels, outcome.probabilities:
        with tifffile.TiffFile(output) as tiff:
            assert tiff.series[0].axes.replace("C", "") == "TZYX"
            imagej_metadata, values = (tiff.imagej_metadata, tiff.asarray())
            assert (
                imagej_metadata["spacing"],
                imagej_metadata["unit"],
                imagej_metadata["finterval"],
            ) == (0.05, "micron", 1.5)
    np.testing.assert_allclose(
        values[:, :, 1], [compute_expected_probabilities(volume) for volume in series], atol=1e-4
    )
    with (tmp_path / "out" / "summary.csv").open() as file:
        second = next(row for row in csv.DictReader(file) if row["page"] == "2")
    assert (second["t"], second["z"]) == ("1", "2")


def test_tiles_threads_and_dask_change_no_label(tmp_path, monkeypatch):
    kb, path = (
        open_rules(tmp_path, 2, 8, 2.8),
        write_stack(tmp_path / "s.tif", make_blobs(6, 50, 601)),
    )
    default_labels = tifffile.imread(classify_file(kb, path).labels)
    assert 0.2 < (default_labels == 1).mean() < 0.8
    monkeypatch.setattr(sections, "TILE_SIZE", 64)
    assert np.array_equal(
        tifffile.imread(classify_file(kb, path, tile=208, threads=3).labels), default_labels
    )
    with local_cluster(1) as cluster:
        outcome = classify_file(kb, path, tile=208, scheduler=cluster.scheduler_address)
    assert np.array_equal(tifffile.imread(outcome.labels), default_labels)


def test_the_lower_levels_of_each_section_are_computed_once(tmp_path, monkeypatch):
    compute_block, calls = sections._compute_block, []
    monkeypatch.setattr(
        sections, "_compute_block", lambda *args: calls.append(1) or compute_block(*args)
    )
    classify_file(
        open_rules(tmp_path), write_stack(tmp_path / "s.tif", make_blobs(9, 64, 64)), tile=32
    )
    assert len(calls) == 2 * 9


def test_an_explanation_reads_the_same_sections(tmp_path):
    volume, kb = make_blobs(7, 24, 40), open_rules(tmp_path, bias=0)
    explanation = kb.explain(write_stack(tmp_path / "s.tif", volume), at=(5, 7), page=4).to_dict()
    log_odds = special.logit(compute_expected_probabilities(volume)[3, 7, 5]) + 2.3
    assert explanation["probabilities"]["light"] == pytest.approx(special.expit(log_odds), abs=1e-3)
    assert "signs of light in the 2 sections above and below" in explanation["reasons"][0]["text"]


def test_the_spacing_is_kept_in_text_and_store(tmp_path):
    open_rules(tmp_path).save(tmp_path / "kb.db")
    assert "pixel 5 nm spacing 50 nm" in rulekb.open(tmp_path / "kb.db").text


COVERS = """
match strict
image bands grey range 0..255 {image_options}
class dark
class light
attribute shade = brightness()
rule lit: if [shade > 128] then light
rule unlit: if [shade <= 128] then dark
level 2
attribute up = above(class=light)
rule under: if [up > 0.5] then light
rule open: if [up <= 0.5] then dark
"""


@pytest.mark.parametrize("image_options", ["", "equalise", "pixel 2.5 nm"])
def test_the_section_above_is_preprocessed_like_any_other(tmp_path, image_options):
    path, text = (
        write_stack(tmp_path / "s.tif", make_blobs(3, 24, 40)),
        COVERS.format(image_options=image_options),
    )
    (tmp_path / "one.rules").write_text(text.partition("level 2")[0], "utf-8")
    (tmp_path / "two.rules").write_text(text, "utf-8")
    above = rulekb.open(tmp_path / "one.rules").classify(path, page=2).labels
    assert np.array_equal(rulekb.open(tmp_path / "two.rules").classify(path, page=3).labels, above)
