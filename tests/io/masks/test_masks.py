import numpy as np
import pytest
import tifffile

from rulekb import RulekbError
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.io.masks.legend import read_legend, write_legend
from tests.io.images.helpers import make_noise, make_threshold_rules, save_image
from tests.io.masks.helpers import (
    COLOURS,
    IMAGE,
    MASK,
    NAMES,
    get_class_numbers,
    read_class_names,
    save_palette_image,
)


def test_every_encoding_of_a_number_mask_gives_the_same_labels(tmp_path):
    tifffile.imwrite(tmp_path / "float.tif", np.where(MASK, MASK, np.nan).astype(np.float32))
    encodings = [
        MASK,
        MASK.astype(np.int64),
        tmp_path / "float.tif",
        save_image(tmp_path / "deep.png", MASK.astype(np.uint16)),
        save_image(tmp_path / "rgb.png", np.dstack([MASK] * 3)),
        save_palette_image(tmp_path / "palette.png", MASK, COLOURS),
        save_palette_image(tmp_path / "greys.png", 2 - MASK, [(2, 2, 2), (1, 1, 1), (0, 0, 0)]),
    ]
    for mask in encodings:
        assert (
            read_class_names(read_labelled_images(IMAGE, mask, {1: "rock", 2: "sea"}))
            == NAMES[MASK]
        ).all()


def test_every_encoding_of_a_colour_mask_gives_the_same_labels(tmp_path):
    colour_image = make_noise(30, 40, 3)
    painted = (MASK > 0)[..., None]
    encodings = [
        (IMAGE, COLOURS[MASK]),
        (IMAGE, COLOURS[MASK].astype(np.uint16) * 257),
        (IMAGE, save_palette_image(tmp_path / "palette.png", 2 - MASK, COLOURS[::-1])),
        (IMAGE, np.dstack([COLOURS[MASK.clip(1)], (MASK > 0) * np.uint8(255)])),
        (IMAGE, np.where(painted, COLOURS[MASK], IMAGE[..., None])),
        (colour_image, np.where(painted, COLOURS[MASK], colour_image)),
    ]
    for image, mask in encodings:
        dataset = read_labelled_images(image, mask, {"#F00": "rock", "#0000ff": "sea"})
        assert (read_class_names(dataset) == NAMES[MASK]).all()
        assert get_class_numbers(dataset) == {"rock": 1, "sea": 2}
        assert dataset.images.classes[0].colour == "#ff0000"
        without_legend = read_labelled_images(image, mask, zero="unlabelled")
        assert (
            read_class_names(without_legend)
            == np.array([None, "colour_ff0000", "colour_0000ff"])[MASK]
        ).all()


def test_colours_that_the_legend_lacks_are_reported_with_their_counts():
    mask = COLOURS[MASK]
    mask[:2, 15] = (254, 0, 0)
    dataset = read_labelled_images(IMAGE, mask, {"#ff0000": "rock", "#0000ff": "sea"})
    assert read_class_names(dataset)[0, 15] is None
    assert any("#FE0000 (2 px)" in message for message in dataset.messages)


def test_zero_with_one_other_value_is_background():
    dataset = read_labelled_images(IMAGE, (MASK == 1) * np.uint8(255))
    assert get_class_numbers(dataset) == {"background": 1, "class_255": 2}


def test_zero_is_decided_once_over_all_masks():
    masks = [(MASK == 1) * np.uint8(1), (MASK == 2) * np.uint8(2)]
    with pytest.raises(RulekbError, match="`zero="):
        read_labelled_images([IMAGE, IMAGE], masks)
    assert len(read_labelled_images([IMAGE, IMAGE], masks, zero="background").images.classes) == 3
    assert len(read_labelled_images([IMAGE, IMAGE], masks, zero="unlabelled").images.classes) == 2


def test_palettes_in_different_orders_are_matched_by_colour(tmp_path):
    masks = [
        save_palette_image(tmp_path / "a.png", MASK, COLOURS),
        save_palette_image(tmp_path / "b.png", 2 - MASK, COLOURS[::-1]),
    ]
    dataset = read_labelled_images([IMAGE, IMAGE], masks, zero="unlabelled")
    assert (read_class_names(dataset, 0) == read_class_names(dataset, 1)).all()


@pytest.mark.parametrize(
    ("legend", "numbers"),
    [
        ({2: "sea", 1: "rock", 9: "ice"}, {"sea": 2, "rock": 1}),
        ({0: "sky", 1: "rock", 2: "sea"}, {"sky": 1, "rock": 2, "sea": 3}),
        ({0: "Unlabeled", 1: "rock", 2: "sea"}, {"rock": 1, "sea": 2}),
        ({0: "sky", 1: "land", 2: "land"}, {"sky": 1, "land": 2}),
    ],
)
def test_class_numbers_follow_the_legend_if_all_are_valid(legend, numbers):
    assert get_class_numbers(read_labelled_images(IMAGE, MASK, legend)) == numbers


@pytest.mark.parametrize(
    ("mask", "legend", "message"),
    [
        (MASK[:20], None, "is 40×20 pixels, but its image"),
        (MASK * 0, {1: "rock"}, "no pixel is labelled"),
        (MASK, {1: "rock", 7: "sea"}, r"only one class is labelled \(rock\)"),
        (MASK, {8: "rock"}, "lists none of the masks' values"),
        (MASK / 4, None, "contains 0.25"),
        (np.arange(1200).reshape(30, 40), None, "1,200 different values"),
    ],
)
def test_invalid_masks_are_rejected(mask, legend, message):
    with pytest.raises(RulekbError, match=message):
        read_labelled_images(IMAGE, mask, legend)


def test_images_and_masks_are_paired_by_stem(tmp_path):
    for name in ("a.jpg", "B.png", "unpaired.png"):
        save_image(tmp_path / "images" / name, IMAGE)
    save_image(tmp_path / "masks/a.png", MASK)
    save_image(tmp_path / "masks/b_mask.tif", MASK[:, ::-1])
    dataset = read_labelled_images(tmp_path, classes={1: "rock", 2: "sea"})
    names = [image.name[-5:] for image in dataset.images.images]
    assert sorted(names) == ["B.png", "a.jpg"]
    assert (read_class_names(dataset, names.index("B.png")) == NAMES[MASK[:, ::-1]]).all()
    assert "unpaired.png" in dataset.messages[-1]
    assert len(dataset.files) == 4


def test_subdirectories_are_classes(tmp_path):
    for name in ("Sea/1.png", "rock/1.png", "rock/2.png"):
        save_image(tmp_path / name, IMAGE)
    assert get_class_numbers(read_labelled_images(tmp_path)) == {"Sea": 1, "rock": 2}
    dataset = read_labelled_images(tmp_path, classes={9: "rock", 4: "sea"})
    assert get_class_numbers(dataset) == {"rock": 9, "sea": 4}
    assert [read_class_names(dataset, index)[0, 0] for index in range(3)] == ["sea", "rock", "rock"]


def test_labels_are_matched_to_rules_by_name():
    rules = make_threshold_rules(names=("sea", "rock"))
    dataset = read_labelled_images(IMAGE, MASK, {0: "sky", 1: "rock", 2: "Sea"}, rulebase=rules)
    assert list(get_class_numbers(dataset)) == ["sea", "rock", "sky"]
    assert (read_class_names(dataset) == np.array(["sky", "rock", "sea"])[MASK]).all()


def test_evaluation_requires_a_legend_unless_classes_are_named_after_values():
    with pytest.raises(RulekbError, match="`classes`"):
        read_labelled_images(IMAGE, MASK, rulebase=make_threshold_rules())
    rules = make_threshold_rules(names=("class_1", "class_2"))
    assert read_class_names(read_labelled_images(IMAGE, MASK, rulebase=rules))[
        0, ::10
    ].tolist() == [None, *("class_1", "class_2", "class_2")]


@pytest.mark.parametrize(
    "content",
    [
        "value,name\n1,forêt\n#3C1098,open sea\n".encode(),
        "\ufeffValue;Name\r\n1;forêt\r\n;\r\n#3c1098; open sea \r\n".encode(),
        "Legend\n\nname\tvalue\tnote\nforêt\t1.0\t\nopen sea\t#3C1098\tdeep\n".encode("utf-16"),
        "value,name\r1,forêt\r#3C1098,open sea\r".encode("cp1252"),
        '"value", "name"\n"1", "forêt"\n"#3C1098", "open sea"'.encode(),
    ],
)
def test_legend_encoding_and_delimiter_are_detected(tmp_path, content):
    (tmp_path / "classes.csv").write_bytes(content)
    assert read_legend(tmp_path / "classes.csv").names == {1: "forêt", "#3c1098": "open sea"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,rock,wet\n", "requires a header"),
        ("value,name\n1,rock\nred,sea\n", "csv:3: 'red' is neither"),
        ("value,name\n1,rock\n1,sea\n", "csv:3: the value 1 is both rock and sea"),
        ("value,name\n1,\n", "csv:2: the value 1 has no name"),
        ("value,name\n1,rock, wet\n", "csv:2: has more cells"),
        ("value,name\n", "lists no classes"),
    ],
)
def test_invalid_legends_are_rejected(tmp_path, text, message):
    (tmp_path / "classes.csv").write_text(text)
    with pytest.raises(RulekbError, match=message):
        read_legend(tmp_path / "classes.csv")


def test_names_that_look_like_formulas_are_escaped_and_restored(tmp_path):
    names = {1: "=1+1", 2: "'=quoted", 3: 'a, "b"'}
    write_legend(tmp_path / "classes.csv", names.items())
    assert "1,'=1+1" in (tmp_path / "classes.csv").read_text()
    assert read_legend(tmp_path / "classes.csv").names == names
