"""`classify_images` on many files: failures, resuming, and protection of users' files."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rulekb import RulekbError
from rulekb.prediction.classify_images import classify_images
from tests.io.images.helpers import (
    compute_expected_labels,
    load_image,
    make_noise,
    make_threshold_rules,
    save_image,
)

RULES, OTHER_RULES = make_threshold_rules(), make_threshold_rules(50)


@pytest.fixture
def images(tmp_path):
    return [
        save_image(tmp_path / f"in/{index}.png", make_noise(20, 30, seed=index))
        for index in range(3)
    ]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def read_contents(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def list_resumed_flags(batch):
    return [outcome.resumed for outcome in batch.done]


def test_a_bad_file_is_reported_and_the_others_are_labelled(images, output):
    images[1].write_bytes(images[1].read_bytes()[:200])
    batch = classify_images(RULES, [*images, "missing.png"], output)
    assert [Path(error.file).name for error in batch.failed] == ["1.png", "missing.png"]
    assert sorted(path.name for path in output.glob("*.png")) == ["0.png", "2.png"]
    assert not list(output.glob("*.partial"))


def test_a_batch_resumes_with_what_is_missing_or_changed(images, output):
    classify_images(RULES, images, output)
    complete_contents = read_contents(output)
    (output / "2.png").unlink()
    assert list_resumed_flags(classify_images(RULES, images, output)) == [True, True, False]
    assert read_contents(output) == complete_contents
    save_image(images[0], make_noise(20, 30, seed=9))
    assert list_resumed_flags(classify_images(RULES, images, output)) == [False, True, True]
    assert (
        list_resumed_flags(classify_images(RULES, images, output, probabilities=True))
        == [False] * 3
    )
    assert (
        list_resumed_flags(classify_images(RULES, images, output, closed_set=True)) == [False] * 3
    )
    assert not list(output.glob("*.tif"))


def test_nothing_from_other_rules_is_kept(images, output):
    classify_images(RULES, images, output)
    images[2].write_bytes(b"broken")
    classify_images(OTHER_RULES, images, output)
    assert (
        load_image(output / "0.png") == compute_expected_labels(load_image(images[0]), 50)
    ).all()
    assert not (output / "2.png").exists()


def test_outputs_of_other_rules_outside_the_batch_are_reported(images, output):
    classify_images(RULES, images, output)
    batch = classify_images(OTHER_RULES, images[:2], output)
    assert "2.png" in batch.notes[0]
    assert "2.png" not in batch.summary.read_text()


def test_an_interrupt_at_any_rename_leaves_complete_files_and_resumes(images, output, monkeypatch):
    classify_images(OTHER_RULES, images, output)
    old = read_contents(output)
    classify_images(RULES, images, output)
    new, replace = read_contents(output), Path.replace
    for rename_count in range(7):
        classify_images(OTHER_RULES, images, output)
        budget = iter(range(rename_count))

        def interrupt_after_budget(self, target, budget=budget):
            if next(budget, None) is None:
                raise KeyboardInterrupt
            return replace(self, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(Path, "replace", interrupt_after_budget)
            classify_images(RULES, images, output, threads=1)
        assert all(
            content in (old[name], new[name]) for name, content in read_contents(output).items()
        )
        classify_images(RULES, images, output)
        assert read_contents(output) == new


def test_a_full_disk_leaves_the_old_outputs(images, output, monkeypatch):
    classify_images(RULES, images, output)
    previous_contents = read_contents(output)

    def fail_with_full_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_with_full_disk)
    batch = classify_images(OTHER_RULES, images, output)
    assert "No space left" in str(batch.failed[0])
    assert read_contents(output) == previous_contents
    assert not list(output.glob("*.partial"))


@pytest.mark.parametrize("name", ["1.png", "classes.csv", "summary.csv", "2.overlay.jpg"])
def test_a_users_file_is_never_replaced(images, output, name):
    output.mkdir()
    (output / name).write_bytes(b"mine")
    with pytest.raises(RulekbError, match=f"{name}: would be replaced"):
        classify_images(RULES, images, output)
    assert [(path.name, path.read_bytes()) for path in output.iterdir()] == [(name, b"mine")]


def test_labels_that_a_user_corrected_are_not_replaced(images, output):
    classify_images(RULES, images, output)
    save_image(output / "1.png", make_noise(20, 30))
    with pytest.raises(RulekbError, match="edited since"):
        classify_images(RULES, images, output)


def test_no_output_replaces_an_input(images, output):
    classify_images(RULES, images, output)
    for image in (images[0], output / "0.png"):
        with pytest.raises(RulekbError, match="is an input"):
            classify_images(OTHER_RULES, [image], image.parent)


def test_earlier_outputs_in_the_input_directory_are_not_inputs(images):
    directory = images[0].parent
    for _ in range(2):
        assert len(classify_images(RULES, [directory], directory / "out").done) == 3


def test_the_same_stem_twice_never_overwrites(tmp_path, output):
    names = ["a/x.png", "b/x.png", "b/X.bmp", "c/a_x.png", "c/y.png", "c/y.bmp"]
    images = [
        save_image(tmp_path / name, make_noise(9, 9, seed=index))
        for index, name in enumerate(names)
    ]
    done = classify_images(RULES, images, output).done
    assert [outcome.labels.stem for outcome in done] == [
        "a_x-2",
        "b_x",
        "b_X-2",
        "a_x",
        "y_png",
        "y_bmp",
    ]
    (later,) = classify_images(
        RULES, [save_image(tmp_path / "d/a_x.png", make_noise(9, 9))], output
    ).done
    for outcome in (*done, later):
        assert (
            load_image(outcome.labels) == compute_expected_labels(load_image(outcome.image))
        ).all()


def test_runs_that_share_a_directory_share_its_summary(images, output):
    with ThreadPoolExecutor(3) as pool:
        batches = list(pool.map(lambda image: classify_images(RULES, [image], output), images))
    assert not any(batch.failed for batch in batches)
    assert len((output / "summary.csv").read_text().splitlines()) == 1 + 3 * 4


def read_summarised_images(output):
    return {line.split(",")[0] for line in (output / "summary.csv").read_text().splitlines()[1:]}


def test_force_replaces_a_users_file(images, output):
    save_image(output / "1.png", make_noise(5, 5))
    classify_images(RULES, images, output, force=True)
    assert (load_image(output / "1.png") == compute_expected_labels(load_image(images[1]))).all()


def test_labels_of_a_renamed_input_directory_are_kept_and_reused(tmp_path, output):
    for day in 1, 2:
        save_image(tmp_path / f"day{day}/x.png", make_noise(9, 9, seed=day))
        classify_images(RULES, [tmp_path / f"day{day}"], output)
        (tmp_path / f"day{day}").rename(tmp_path / f"old{day}")
    assert len(read_summarised_images(output)) == 2
    (relabelled,) = classify_images(RULES, [tmp_path / "old2"], output).done
    assert relabelled.labels.name == "x-2.png"
    assert (
        load_image(output / "x.png") == compute_expected_labels(load_image(tmp_path / "old1/x.png"))
    ).all()


def test_concurrent_runs_with_the_same_stems_keep_all_labels(tmp_path, output):
    batches = [
        [
            save_image(tmp_path / f"{day}/{index}.png", make_noise(9, 9, seed=9 * day + index))
            for index in range(6)
        ]
        for day in range(3)
    ]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda batch: classify_images(RULES, batch, output), batches))
    assert len(list(output.glob("*.png"))) == len(read_summarised_images(output)) == 18


@pytest.mark.parametrize("pass_directory", [True, False])
def test_a_deleted_or_unreadable_input_is_removed_from_the_summary(images, output, pass_directory):
    classify_images(RULES, images, output)
    images[0].unlink()
    images[1].write_bytes(b"broken")
    inputs = [images[0].parent] if pass_directory else images[1:]
    classify_images(RULES, inputs, output)
    assert read_summarised_images(output) == {str(images[2])}
    images[2].write_bytes(b"broken")
    classify_images(RULES, inputs, output)
    assert read_summarised_images(output) == set()


def test_outputs_in_another_directory_are_not_inputs_even_if_corrected(images):
    directory = images[0].parent
    classify_images(RULES, [directory], directory / "first")
    save_image(directory / "first/1.png", make_noise(20, 30))
    assert len(classify_images(RULES, [directory], directory / "second").done) == 3


def test_file_names_of_the_maximum_length(tmp_path, output):
    images = [
        save_image(tmp_path / f"{'é' * 124}{index}.png", make_noise(9, 9, seed=index))
        for index in range(2)
    ]
    batch = classify_images(RULES, images, output, probabilities=True)
    assert len(batch.done) == 2
    assert all(
        (load_image(outcome.labels) == compute_expected_labels(load_image(outcome.image))).all()
        for outcome in batch.done
    )
