"""The files of ImageJ, QuPath, LabelMe, Labkit and COCO mean what they mean in those tools."""

import numpy as np
import pytest
import shapely
import tifffile
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiwrite

from rulekb.errors import RulekbError
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.model.pixels import get_full_window
from tests.io.images.helpers import make_noise, make_threshold_rules, save_image
from tests.io.masks.test_shapes import (
    SHAPE,
    make_box_mask,
    make_feature,
    read_class_names,
    save_geojson,
    save_json,
)

PIXELS = make_noise(*SHAPE)


@pytest.fixture
def image(tmp_path):
    return save_image(tmp_path / "a.png", PIXELS)


def make_square_roi(left, name="", **fields):
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, left=left, right=left + 3, bottom=3, name=name, **fields
    )


def get_names(*arguments, **options):
    return {name for page in read_class_names(*arguments, **options) for name in page.flat} - {""}


def read_object_numbers(image, masks):
    objects = read_labelled_images(image, masks, zero="background").images.images[0].objects
    return objects.read(get_full_window(objects))[0]


def make_spline(points, roi_type, stroke_width=0):
    roi = ImagejRoi.frompoints(points)
    roi.roitype, roi.stroke_width = roi_type, stroke_width
    roi.options |= ROI_OPTIONS.SPLINE_FIT
    return roi


def make_box_roi(roi_type, left, top, width, height, arc_size=0):
    return ImagejRoi(
        roitype=roi_type,
        options=ROI_OPTIONS.SUB_PIXEL_RESOLUTION,
        xd=left,
        yd=top,
        widthd=width,
        heightd=height,
        rounded_rect_arc_size=arc_size,
    )


CONTROL_POINTS = [[20.3, 20], [90.7, 12], [110.2, 70], [60.6, 60], [55.1, 110], [15.9, 80]]


@pytest.mark.parametrize(
    ("roi", "imagej_pixel_count"),
    [
        (make_spline(CONTROL_POINTS, ROI_TYPE.POLYGON), 6942),
        (make_spline(CONTROL_POINTS, ROI_TYPE.POLYLINE, stroke_width=7), 2078),
        (make_box_roi(ROI_TYPE.RECT, 10, 20, 90, 20, arc_size=50), 1588),
        (make_box_roi(ROI_TYPE.RECT, 10.6, 20.4, 30.3, 10.7), 341),
        (make_box_roi(ROI_TYPE.OVAL, 10.4, 20.7, 51.3, 30.2), 1268),
    ],
)
def test_roi_has_the_area_that_imagej_fills(tmp_path, roi, imagej_pixel_count):
    """The expected counts were measured in ImageJ 1.53."""
    roi.tofile(tmp_path / "s.roi", name="spot")
    (names,) = read_class_names(make_noise(128, 128), tmp_path / "s.roi", zero="background")
    assert (names != "background").sum() == pytest.approx(imagej_pixel_count, rel=0.003)


@pytest.mark.parametrize("name_format", ["0001-{:04}", "{}"])
def test_unnamed_rois_are_objects_of_one_class(image, name_format):
    rois = [make_square_roi(3 * index, name_format.format(index)) for index in range(14)]
    roiwrite(masks := image.with_name("a_RoiSet.zip"), rois)
    expected = np.where(make_box_mask(0, 0, 42, 3), "object", "background")
    assert np.array_equal(read_class_names(image)[0], expected)
    assert read_object_numbers(image, masks)[0, :42:3].tolist() == list(range(1, 15))
    rules = make_threshold_rules(names=("background", "nucleus"))
    assert get_names(image, rulebase=rules) == {"background", "nucleus"}
    assert get_names(image, classes={1: "pore"}) == {"background", "pore"}


def test_rois_named_after_their_images_are_one_class(tmp_path):
    for stem in "ab":
        save_image(tmp_path / f"{stem}.png", PIXELS)
        make_square_roi(0, stem).tofile(tmp_path / f"{stem}.roi")
    assert get_names(tmp_path) == {"background", "object"}


def test_generated_name_gives_the_page_of_a_roi_without_a_position(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([PIXELS] * 5))
    roiwrite(tmp_path / "a.zip", [make_square_roi(0, "0002-0001-0001")])
    (page,) = read_labelled_images(tmp_path / "a.tif").images.images
    assert page.name.endswith("page 2")


def test_roi_outside_a_stack_is_counted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([PIXELS] * 5))
    roiwrite(tmp_path / "a.zip", [make_square_roi(0, "a"), make_square_roi(90, "b")])
    messages = read_labelled_images(tmp_path / "a.tif", zero="background").messages
    assert "outside the image: 1 in" in " ".join(messages)


def test_point_counters_are_classes_and_their_positions_count_channels(tmp_path):
    stack = np.array([[PIXELS] * 2] * 3)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    roi = ImagejRoi.frompoints([[3, 4], [7, 8]], name="a")
    roi.roitype = ROI_TYPE.POINT
    roi.counters, roi.counter_positions = np.uint8([0, 1]), np.uint32([2, 5])
    roi.tofile(tmp_path / "a.roi")
    pages = read_labelled_images(tmp_path / "a.tif").images.images
    assert [page.name[-6:] for page in pages] == ["page 1", "page 3"]
    first, third = read_class_names(tmp_path / "a.tif")
    assert (first[4, 3], third[8, 7]) == ("class_0", "class_1")


def save_overlay(path, *rois):
    tifffile.imwrite(path, PIXELS, imagej=True, metadata={"Overlays": [r.tobytes() for r in rois]})
    return path


def test_overlay_labels_its_image_but_decorations_do_not(tmp_path):
    arrow = ImagejRoi(roitype=ROI_TYPE.LINE, subtype=ROI_SUBTYPE.ARROW, x2=9, y2=9, name="arrow")
    scale_bar = make_square_roi(30, "|SB|")
    image = save_overlay(tmp_path / "a.tif", make_square_roi(0, "pore"), arrow, scale_bar)
    unlabelled = save_overlay(tmp_path / "b.tif", scale_bar)
    expected = np.where(make_box_mask(0, 0, 3, 3), "pore", "background")
    for data, masks in (image, None), (image, image), (tmp_path, None), (tmp_path, tmp_path):
        assert np.array_equal(read_class_names(data, masks, zero="background"), [expected])
    with pytest.raises(RulekbError, match="has no labels"):
        read_labelled_images(unlabelled)


@pytest.mark.parametrize(
    ("classification", "expected"),
    [
        ({"name": "+", "parentClass": {"name": "b", "parentClass": {"name": "a"}}}, "a: b: +"),
        (["Tumor", "Positive"], "Tumor: Positive"),
        ({"name": "CD-8"}, "CD-8"),
        ({"name": "Ignore*"}, "Ignore*"),
    ],
)
def test_qupath_class_keeps_its_full_name_inside_a_region(image, classification, expected):
    child = make_feature(shapely.box(2, 2, 5, 5), classification=classification)
    region = make_feature(
        shapely.box(0, 0, 60, 40), classification={"name": "Region*"}, childObjects=[child]
    )
    masks = save_geojson(image.with_suffix(".geojson"), region)
    assert np.array_equal(
        read_class_names(image, masks, zero="background")[0],
        np.where(make_box_mask(2, 2, 5, 5), expected, "background"),
    )


def test_name_of_an_unclassified_qupath_object_is_not_a_class(image):
    core = make_feature(shapely.box(0, 0, 30, 30), name="A-1", objectType="tmaCore")
    tumour = make_feature(shapely.box(2, 2, 5, 5), classification={"name": "Tumor"})
    masks = save_geojson(image.with_suffix(".geojson"), core, tumour)
    assert get_names(image, masks, zero="background") == {"Tumor", "background"}


def save_labelme(image, *entries):
    """Each of `entries` is the label, left edge, right edge and group ID of a rectangle."""
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [[left, 0], [right, 5]]}
        | {"group_id": group_id}
        for label, left, right, group_id in entries
    ]
    return save_json(image.with_suffix(".json"), {"shapes": shapes})


def test_later_labelme_shape_covers_an_earlier_one(image):
    save_labelme(image, ("a", 0, 4, None), ("b", 2, 30, None), ("__ignore__", 5, 60, None))
    assert read_class_names(image)[0][0, :6].tolist() == [*"aabbb", ""]


def test_labelme_shapes_with_one_label_and_group_id_are_one_object(image):
    groups = [("a", 0), ("a", 0), ("b", 0), ("a", None), ("a", None)]
    entries = [(label, 5 * n, 5 * n + 3, group) for n, (label, group) in enumerate(groups)]
    numbers = read_object_numbers(image, save_labelme(image, *entries))
    assert numbers[0, :25:5].tolist() == [1, 1, 2, 3, 4]


def test_numbered_label_of_several_objects_is_a_class(image):
    save_labelme(image, ("grade-1", 0, 3, None), ("grade-1", 5, 8, None), ("grade-2", 9, 12, None))
    assert get_names(image) == {"grade-1", "grade-2"}


def save_labeling(path, labels, outer_maxima=()):
    interval = {"min": [0] * (2 + len(outer_maxima)), "max": [59, 39, *outer_maxima]}
    return save_json(path, {"interval": interval, "labels": labels})


def test_labkit_labeling_labels_exactly_its_pixels(image):
    indices = np.random.default_rng(0).integers(0, 3, SHAPE)
    labels = {f"Label {n}": np.argwhere(n == indices.T).tolist() for n in (1, 2)} | {"unused": []}
    labels["Label 2"] += labels["Label 1"][:9]
    masks = save_labeling(image.with_name("a.png.labeling"), labels)
    assert np.array_equal(read_class_names(image)[0], np.array(["", "Label 1", "Label 2"])[indices])
    assert not read_object_numbers(image, masks).any()


@pytest.mark.parametrize(
    ("axes", "maxima", "position"), [("ZYX", [5], [4]), ("TYX", [5], [4]), ("TZYX", [2, 1], [1, 1])]
)
def test_labkit_labeling_of_a_stack_labels_its_planes(tmp_path, axes, maxima, position):
    stack = np.broadcast_to(PIXELS, (*np.add(maxima[::-1], 1), *SHAPE))
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": axes})
    labels = {"a": [[1, 2, *position]], "b": [[3, 4, *position]]}
    save_labeling(tmp_path / "a.tif.labeling", labels, maxima)
    (page,) = read_labelled_images(tmp_path / "a.tif").images.images
    assert page.name.endswith("page 5")


def test_labkit_label_sets_are_a_legend(tmp_path):
    legend = save_json(tmp_path / "a.tif.labels", {"labelSets": [[], ["b"], ["a", "b"], ["a"]]})
    mask = np.resize(np.uint8(range(4)), SHAPE)
    assert read_class_names(PIXELS, mask, classes=legend)[0][0, :4].tolist() == ["", "b", "", "a"]


def save_coco(path, file_names, *annotations):
    images = [
        {"id": index, "file_name": name, "height": 40, "width": 60}
        for index, name in enumerate(file_names)
    ]
    path.parent.mkdir(exist_ok=True)
    return save_json(
        path,
        {
            "type": "instances",
            "images": images,
            "categories": [{"id": 7, "name": "type-1"}, {"id": 9, "name": "type-2"}],
            "annotations": [
                {"id": 3, "image_id": 0, "category_id": 7, "bbox": [1, 2, 3, 4]} | annotation
                for annotation in annotations
            ],
        },
    )


@pytest.mark.parametrize(
    ("segmentation", "boxes"),
    [
        ([[0, 0, 4, 0, 4, 4, 0, 4], [2, 2, 9, 2, 9, 6, 2, 6]], [(0, 0, 4, 4), (2, 2, 9, 6)]),
        (
            {"size": SHAPE, "counts": [0, 2, 76, 5, 2317]},
            [(0, 0, 1, 2), (1, 38, 2, 40), (2, 0, 3, 3)],
        ),
        (  # Encoded by pycocotools 2.0.11.
            {"size": SHAPE, "counts": "c2k0=0007WOb000000^=f3do0"},
            [(2, 3, 5, 30), (4, 10, 9, 12), (20, 0, 23, 40)],
        ),
        ([], [(1, 2, 4, 6)]),
    ],
    ids=["polygons", "run lengths", "compressed run lengths", "box"],
)
def test_coco_annotation_is_one_object(image, segmentation, boxes):
    masks = save_coco(image.with_name("all.json"), ["a.png"], {"segmentation": segmentation})
    expected = np.any([make_box_mask(*box) for box in boxes], axis=0)
    assert np.array_equal(
        read_class_names(image, masks, zero="background")[0] == "type-1", expected
    )
    assert np.array_equal(read_object_numbers(image, masks), expected)


def test_coco_crowd_is_not_one_object(image):
    masks = save_coco(image.with_name("all.json"), ["a.png"], {"iscrowd": 1})
    assert not read_object_numbers(image, masks).any()


@pytest.mark.parametrize(
    ("directory", "file_name"), [("", "_annotations.coco.json"), ("images", "annotations/all.json")]
)
def test_coco_file_labels_the_images_that_it_lists(tmp_path, directory, file_name):
    for stem in "abcd":
        save_image(tmp_path / directory / f"{stem}.png", PIXELS)
    file_names = ["C:\\data\\b.png", "JPEGImages/a.jpg", "c.png"]
    save_coco(tmp_path / file_name, file_names, {}, {"image_id": 1, "category_id": 9})
    pages = read_class_names(tmp_path, zero="background")
    assert [page[2, 1] for page in pages] == ["type-2", "type-1", "background"]
    assert "d.png" in " ".join(read_labelled_images(tmp_path).messages)


def test_coco_images_with_equal_names_are_told_apart_or_rejected(tmp_path):
    images = [save_image(tmp_path / name / "1.png", PIXELS) for name in ("x", "y", "z")]
    second = {"image_id": 1, "category_id": 9}
    masks = save_coco(tmp_path / "all.json", ["y/1.png", "x/1.png"], {}, second)
    assert [page[2, 1] for page in read_class_names(images, masks)] == ["type-2", "type-1"]
    with pytest.raises(RulekbError, match=r"1\.png matches 3 of the images"):
        read_labelled_images(images, save_coco(masks, ["1.png"], {}))


@pytest.mark.parametrize(
    ("file_names", "annotation", "message"),
    [
        (["b.png"], {}, "lists none of the images"),
        (["x/a.png", "y/a.png"], {}, "either could be"),
        (["a.png"], {"category_id": 1}, "annotation 3: has the category_id 1"),
        (["a.png"], {"segmentation": {"size": SHAPE, "counts": [5, 5]}}, "do not fit"),
        (["a.png"], {"segments_info": []}, "panoptic"),
    ],
)
def test_invalid_coco_file_is_named_with_the_reason(image, file_names, annotation, message):
    masks = save_coco(image.with_name("all.json"), file_names, annotation)
    with pytest.raises(RulekbError, match=f"all.json.*{message}"):
        read_labelled_images(image, masks)
