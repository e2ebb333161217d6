"""Masks, legends and directory layouts that other programs produce."""

import struct
import unicodedata
import zlib

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from rulekb import RulekbError
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.io.masks.legend import read_legend
from tests.io.images.helpers import make_noise, make_threshold_rules, save_geotiff, save_image
from tests.io.masks.helpers import (
    COLOURS,
    IMAGE,
    MASK,
    NAMES,
    get_class_numbers,
    read_class_names,
    save_palette_image,
)

Y, X = np.mgrid[:128, :128]
DISCS = (Y % 32 - 16) ** 2 + (X % 32 - 16) ** 2 < 100
SCENE = make_noise(128, 128) // 2 + DISCS * np.uint8(100)
BINARY_LEGEND = {0: "matrix", 255: "pore"}
LEGEND = {1: "rock", 2: "sea"}


def test_mask_uses_stored_values_whatever_its_lookup_table(tmp_path):
    mask = DISCS * np.uint8(255)
    lookup_table = np.tile(np.arange(255, -1, -1), (3, 1))
    tifffile.imwrite(
        tmp_path / "table.tif", mask, imagej=True, colormap=lookup_table.astype("u2") * 256
    )
    tifffile.imwrite(tmp_path / "white.tif", mask, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "bool.tif", DISCS)
    save_palette_image(tmp_path / "table.png", mask, lookup_table.T)
    for path in tmp_path.iterdir():
        assert (
            (read_class_names(read_labelled_images(SCENE, path, BINARY_LEGEND)) == "pore") == DISCS
        ).all(), path.name
        assert (
            (read_class_names(read_labelled_images(SCENE, path)) != "background") == DISCS
        ).all(), path.name


def test_4_bit_png_keeps_its_numbers(tmp_path):
    def encode_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    rows = np.pad(MASK[:, ::2] << 4 | MASK[:, 1::2], [(0, 0), (1, 0)])
    header = b"IHDR" + struct.pack(">IIBBBBB", 40, 30, 4, 0, 0, 0, 0)
    chunks = map(encode_chunk, (header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"))
    (path := tmp_path / "mask.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    assert (read_class_names(read_labelled_images(IMAGE, path, LEGEND)) == NAMES[MASK]).all()
    assert get_class_numbers(read_labelled_images(IMAGE, path, zero="unlabelled")) == {
        "class_1": 1,
        "class_2": 2,
    }


@pytest.mark.parametrize("quality", [50, 75, 92])
@pytest.mark.parametrize(
    ("colours", "legend"),
    [
        ((0, 255), None),
        ((0, 255), BINARY_LEGEND | {128: "absent"}),
        ((0, 128, 255), None),
        (COLOURS, None),
    ],
)
def test_jpeg_mask_recovers_the_drawn_classes(tmp_path, quality, colours, legend):
    class_indices = DISCS * (1 + (X > 64) * (len(colours) - 2))
    mask = save_image(tmp_path / "mask.jpg", np.uint8(colours)[class_indices], quality=quality)
    dataset = read_labelled_images(SCENE, mask, legend, "background")
    assert len(dataset.images.classes) == len(colours)
    names = read_class_names(dataset)
    assert (names == names[[0, 16, 16], [0, 16, 80]][class_indices]).mean() > 0.97


def test_values_mixed_by_compression_or_resizing_are_rejected(tmp_path):
    with pytest.raises(RulekbError, match="use PNG"):
        read_labelled_images(SCENE, save_image(tmp_path / "mask.jpg", DISCS + np.uint8(1)), LEGEND)
    resized = Image.fromarray(DISCS[::2, ::2] * np.uint8(255)).resize((128, 128), Image.BILINEAR)
    with pytest.raises(RulekbError, match="soft brushes, resizing"):
        read_labelled_images(SCENE, np.asarray(resized), zero="background")


@pytest.mark.parametrize("side", [32, 7])
def test_instance_mask_gives_one_object_class(side):
    inside = (Y % side < side // 2) & (X % side < side // 2)
    objects = (inside * (1 + Y // side * 19 + X // side)).astype(np.uint16)
    assert (
        read_class_names(read_labelled_images(SCENE, objects))
        == np.where(inside, "object", "background")
    ).all()
    rules = make_threshold_rules(names=("background", "nucleus"))
    assert (
        (read_class_names(read_labelled_images(SCENE, objects, rulebase=rules)) == "nucleus")
        == inside
    ).all()


def save_utm_geotiff(path, values, east=0, crs="EPSG:32633", pixel_size=30):
    transform = rasterio.Affine(pixel_size, 0, 5e5 + 30 * east, 0, -pixel_size, 4e6)
    return save_geotiff(path, values, crs, transform)


def test_georeferenced_mask_is_aligned_with_its_image(tmp_path):
    image = save_utm_geotiff(tmp_path / "a.tif", IMAGE)
    mask = tmp_path / "m.tif"
    shifted_names = read_class_names(
        read_labelled_images(image, save_utm_geotiff(mask, MASK, east=10), LEGEND)
    )
    assert (shifted_names == NAMES[np.pad(MASK, [(0, 0), (10, 0)])[:, :40]]).all()
    coarse = save_utm_geotiff(mask, MASK[::2, ::2], pixel_size=60)
    assert (read_class_names(read_labelled_images(image, coarse, LEGEND)) == NAMES[MASK]).all()
    for georeferencing, message in (
        ({"east": 100}, "does not overlap"),
        ({"east": 1, "crs": "EPSG:32634"}, "EPSG"),
    ):
        with pytest.raises(RulekbError, match=message):
            read_labelled_images(image, save_utm_geotiff(mask, MASK, **georeferencing), LEGEND)


def test_labels_on_nodata_are_counted_separately():
    image = np.where(np.arange(30)[:, None] < 10, np.nan, IMAGE)
    messages = "\n".join(read_labelled_images(image, MASK, LEGEND).messages)
    assert all(
        fragment in messages for fragment in ("rock: 200 px", "sea: 400 px", "300 labelled px")
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("class_dict.csv", "name,r,g,b\nsky,0,0,0\nrock,255,0,0\nsea,0,0,255\n"),
        ("both.csv", "Class ID;Label;Color\n0;sky;#000\n1;rock;#f00\n2;sea;(0, 0, 255)\n"),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nsky:0,0,0::\nrock:255,0,0::\nsea:0,0,255::",
        ),
        ("labels.txt", "__ignore__\nsky\nrock\nsea\n"),
        ("label_colors.txt", "0 0 0\tsky\n255 0 0\trock\n0 0 255\tsea\n"),
        ("snap.txt", '0 0 0 0 0 0 0 "sky"\n1 255 0 0 1 1 1 "rock"\n2 0 0 255 1 1 1 "sea"'),
        ("slicer.ctbl", "0 sky 0 0 0 0\n1 rock 255 0 0 255\n2 sea 0 0 255 255"),
        ("qgis.clr", "0 0 0 0 255 sky\n1 255 0 0 255 rock\n2 0 0 255 255 sea"),
        ("bare.csv", "0,sky\n1,rock\n2,sea\n"),
        ("dataset.json", '{"labels": {"sky": 0, "rock": 1, "sea": 2}}'),
        ("id2label.json", '{"0": "sky", "1": "rock", "2": "sea"}'),
    ],
)
def test_legend_formats_of_other_tools_are_read(tmp_path, name, text):
    (legend := tmp_path / name).write_text(text)
    parsed = read_legend(legend)
    masks = [save_palette_image(tmp_path / "mask.png", MASK, COLOURS)]
    masks += [MASK, COLOURS[MASK]] if parsed.alternative_names else []
    for mask in masks:
        assert (
            read_class_names(read_labelled_images(IMAGE, mask, legend))
            == np.array(["sky", "rock", "sea"])[MASK]
        ).all()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("image/0.png", "label/0.png"),
        ("JPEGImages/a.png", "SegmentationClass/a.png"),
        ("imagesTr/a.png", "labelsTr/a.png"),
        ("train_imgs/img_1.png", "train_masks/mask_1.png"),
        ("Raw/a.png", "Ground Truth/a_L.png"),
    ],
)
def test_common_image_and_mask_directory_names_are_recognised(tmp_path, image, mask):
    save_image(tmp_path / image, IMAGE)
    save_image(tmp_path / mask, MASK)
    assert (read_class_names(read_labelled_images(tmp_path, classes=LEGEND)) == NAMES[MASK]).all()


def test_image_and_mask_directories_with_unknown_names_are_not_classes(tmp_path):
    save_image(tmp_path / "Bilder/1.png", SCENE)
    save_image(tmp_path / "Masken/1.png", DISCS * np.uint8(255))
    with pytest.raises(RulekbError, match="Masken as `masks`"):
        read_labelled_images(tmp_path)


@pytest.mark.parametrize("east", ["1.png", "2.png"])
def test_image_is_not_paired_with_a_mask_of_another_subdirectory(tmp_path, east):
    for name in f"east/{east}", "west/1.png":
        save_image(tmp_path / "images" / name, IMAGE)
    for name in {east, "1.png"}:
        save_image(tmp_path / "masks/east" / name, MASK)
    dataset = read_labelled_images(tmp_path, classes=LEGEND)
    assert [image.name for image in dataset.images.images] == [str(tmp_path / "images/east" / east)]
    assert any("no mask: west" in message for message in dataset.messages)


def test_mask_that_matches_two_images_is_rejected(tmp_path):
    for name in "images/east/1.png", "images/west/1.png", "masks/1.png":
        save_image(tmp_path / name, MASK)
    with pytest.raises(RulekbError, match="mask of several images"):
        read_labelled_images(tmp_path, classes=LEGEND)


def test_decomposed_accents_name_the_same_class(tmp_path):
    for name in "forêt", "pré":
        save_image(tmp_path / unicodedata.normalize("NFD", name) / "1.png", IMAGE)
    for rules in None, make_threshold_rules(names=("forêt", "pré")):
        assert list(get_class_numbers(read_labelled_images(tmp_path, rulebase=rules))) == [
            "forêt",
            "pré",
        ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('1,"rock",\n,,\n2,"sea",\n', LEGEND),
        ("# Colours\n1,rock\n#0000FF,sea\n", {1: "rock", "#0000ff": "sea"}),
        ("name,colour\nrock,102030\n", {"#102030": "rock"}),
        ("value,name\n1,rock\n2,sea\n3,Total\n", LEGEND),
        ("value,name\n1,rock\n2,sea\n4,Total\n", LEGEND | {4: "Total"}),
    ],
)
def test_legend_from_a_spreadsheet_is_read(tmp_path, text, expected):
    (legend := tmp_path / "legend.csv").write_text(text)
    assert read_legend(legend).names == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name\nrock\nsea\n", "requires a header"),
        (b"rock 1\nsea 2\n", "requires a header"),
        (b"#N/A,rock\n2,sea\n", "requires a header"),
        (b"value;name\n1.000;rock\n", "'1.000' is neither"),
        (bytes(range(256)), "save it as UTF-8$"),
    ],
)
def test_ambiguous_or_undecodable_legend_is_rejected(tmp_path, content, message):
    (legend := tmp_path / "legend.csv").write_bytes(content)
    with pytest.raises(RulekbError, match=message):
        read_legend(legend)
