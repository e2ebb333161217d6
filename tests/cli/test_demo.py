"""End-to-end tests of the image workflow, on the demo's files."""

import csv
import json
import shlex

import numpy as np
import pytest
from PIL import Image

import rulekb
from rulekb.demo.particles import generate_micrograph


def read_image(path):
    return np.asarray(Image.open(path))


def test_the_demo_labels_the_mosaic_and_reports_its_true_accuracy(demo):
    accuracy = (demo.labels == demo.truth).mean()
    assert accuracy > 0.9
    assert f"{accuracy:.1%} of the pixels are right" in demo.stdout
    assert "Pixel 420,128: ■ gravel" in demo.stdout


def test_the_demo_counts_and_measures_the_generated_particles(demo):
    true_areas = np.concatenate(
        [np.bincount(generate_micrograph(n)[1].ravel())[1:] for n in (3, 4, 5)]
    )
    knowledge_base = rulekb.open(demo.directory / "particles.db")
    statistics = knowledge_base.regions(
        demo.directory / "micrographs" / "new", class_name="particle"
    ).census
    count, _, _, (_, median, _) = statistics.classes["particle"].summary
    assert count == pytest.approx(len(true_areas), rel=0.05)
    assert median == pytest.approx(np.median(2 * 5 * np.sqrt(true_areas / np.pi)), rel=0.05)
    for fragment in ("synthetic", "Diameters (nm)", f" {count} "):
        assert fragment in demo.stdout


def test_the_commands_that_the_demo_suggests_work(cli, demo):
    lines = [shlex.split(line) for line in demo.stdout.splitlines() if line.startswith("rulekb ")]
    runnable = [line[1:] for line in lines if line[1] not in ("tui", "learn")]
    assert len(runnable) >= 4
    for arguments in runnable:
        assert cli(*arguments).stdout


def test_the_demo_replaces_no_file_of_the_user(cli, tmp_path):
    (tmp_path / "mosaic.png").write_text("mine")
    assert "mosaic.png" in cli("demo", tmp_path, status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_legend_and_the_summary_describe_the_labels(demo):
    with (demo.directory / "labels" / "classes.csv").open() as file:
        legend = {row["name"]: int(row["value"]) for row in csv.DictReader(file)}
    with (demo.directory / "labels" / "summary.csv").open() as file:
        areas = {row["class"]: int(row["pixels"]) for row in csv.DictReader(file)}
    assert legend == {"brick": 1, "gravel": 2, "grass": 3}
    for name, number in {**legend, "unknown": 0}.items():
        assert areas[name] == (demo.labels == number).sum()


def test_explain_agrees_with_classify_and_its_amounts_add_up(demo):
    knowledge_base, names = rulekb.open(demo.kb), ["unknown", "brick", "gravel", "grass"]
    corners, tile_borders = (
        [(0, 0), (511, 0), (0, 255), (511, 255)],
        [(63, 64), (64, 63), (192, 128)],
    )
    random_pixels = np.random.default_rng(0).integers((512, 256), size=(12, 2))
    for at in [*corners, *tile_borders, *random_pixels]:
        explanation = knowledge_base.explain(demo.mosaic, at=at).to_dict()
        assert explanation["label"] == names[demo.labels[at[1], at[0]]]
        assert explanation["best"] == max(explanation["scores"], key=explanation["scores"].get)
        for name, score in explanation["scores"].items():
            amounts = [
                term["amount"] for term in explanation["contributions"] if term["class"] == name
            ]
            assert sum(amounts) == pytest.approx(score, abs=1e-3)


def test_a_region_is_explained_under_the_number_that_regions_gives_it(cli, demo):
    for region in rulekb.open(demo.kb).regions(demo.mosaic)[:2]:
        result = cli("explain", demo.kb, demo.mosaic, "--region", region.number, "--json")
        assert json.loads(result.stdout)["label"] == region.class_name


def test_exported_rules_any_tile_and_any_thread_count_give_the_same_labels(cli, demo, tmp_path):
    cli("export", demo.kb, "-o", tmp_path / "t.rules")
    options = "--tile", 64, "--threads", 3
    cli("classify", tmp_path / "t.rules", demo.mosaic, "-o", tmp_path / "out", *options)
    assert (read_image(tmp_path / "out" / "mosaic.png") == demo.labels).all()


def test_an_array_gets_the_labels_of_its_file(demo, tmp_path):
    result = rulekb.open(demo.kb).classify(read_image(demo.mosaic), probabilities=True)
    assert (np.asarray(result) == demo.labels).all()
    assert result.legend == {1: "brick", 2: "gravel", 3: "grass"}
    assert result.probabilities.shape == (3, 256, 512)
    assert f"{(demo.labels == 1).sum():,}" in repr(result)
    assert "<img" in result._repr_html_()
    result.save(tmp_path / "labels.png")
    assert (read_image(tmp_path / "labels.png") == demo.labels).all()


def test_evaluate_counts_what_classify_wrote(cli, demo):
    labels = "--masks", demo.directory / "truth.png", "--classes", demo.directory / "legend.csv"
    metrics = json.loads(cli("evaluate", demo.kb, demo.mosaic, *labels, "--json").stdout)
    counts = [
        [((demo.truth == actual) & (demo.labels == predicted)).sum() for predicted in (1, 2, 3, 0)]
        for actual in (1, 2, 3)
    ]
    assert metrics["confusion"] == counts


@pytest.mark.parametrize(("shape", "value"), [((1, 1), 9), ((3, 5), 0), ((67, 131), 128)])
def test_constant_tiny_and_odd_images_are_labelled(demo, shape, value):
    image = np.full(shape, value, np.uint8)
    result = rulekb.open(demo.kb).classify(image, closed_set=True, probabilities=True)
    assert result.labels.shape == shape
    assert result.labels.min() >= 1
    np.testing.assert_allclose(result.probabilities.sum(axis=0), 1, atol=1e-4)


def test_a_bad_file_is_reported_and_the_other_files_are_labelled(cli, demo, tmp_path):
    (tmp_path / "cut.png").write_bytes(demo.mosaic.read_bytes()[:5000])
    inputs = tmp_path / "cut.png", tmp_path / "absent.png", demo.mosaic
    result = cli("classify", demo.kb, *inputs, "-o", tmp_path / "out", status=1)
    assert "cut.png" in result.stderr
    assert "absent.png" in result.stderr
    assert (read_image(tmp_path / "out" / "mosaic.png") == demo.labels).all()


def test_rules_end_with_the_meaning_of_each_attribute_that_they_test(cli, demo):
    stdout = cli("rules", demo.kb, "--class", "grass").stdout
    for rule in rulekb.open(demo.kb).rules("grass"):
        assert f"rule {rule.name}:" in stdout
        assert all(f"# {selector.attribute}:" in stdout for selector in rule.selectors)
