"""Shape files as labels, checked against GDAL's rasteriser and analytic masks."""

import json
import sys
from base64 import b64encode
from io import BytesIO

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.features
import rasterio.warp
import shapely
import tifffile
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from rulekb.errors import RulekbError
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.language import parse
from rulekb.model.pixels import get_full_window
from tests.io.images.helpers import save_geotiff

SHAPE = 40, 60
YS, XS = np.mgrid[:40, :60] + 0.5
UTM = rasterio.Affine(30, 0, 630000, 0, -30, 3960000)
RULES = """
image bands grey
class dark
class "type-2"
attribute grey = brightness()
rule a: if [grey < 100] then dark +5
rule b: if [grey >= 100] then "type-2" +5
"""


def make_grey_noise(seed=0):
    return np.random.default_rng(seed).integers(0, 255, SHAPE, np.uint8)


@pytest.fixture
def image(tmp_path):
    Image.fromarray(make_grey_noise()).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def save_scene(path, crs="EPSG:32617", transform=UTM):
    return save_geotiff(path, make_grey_noise(), crs, transform)


def save_json(path, content):
    path.write_text(json.dumps(content))
    return path


def make_feature(geometry, plane=None, **properties):
    mapping = shapely.geometry.mapping(geometry) | ({"plane": plane} if plane else {})
    return {"type": "Feature", "geometry": mapping, "properties": properties}


def save_geojson(path, *features, **members):
    return save_json(path, {"type": "FeatureCollection", "features": features, **members})


def save_two_boxes(path, first="a", second="b"):
    boxes = shapely.box(0, 0, 5, 5), shapely.box(10, 10, 20, 20)
    return save_geojson(
        path, make_feature(boxes[0], name=first), make_feature(boxes[1], name=second)
    )


def read_class_names(data, masks=None, **options):
    """Return an array for each page with the class name of each pixel."""
    image_set = read_labelled_images(data, masks, **options).images
    table = np.array(["", *(definition.name for definition in image_set.classes)])
    return [table[page.labels.read(get_full_window(page.labels))[0]] for page in image_set.images]


def make_box_mask(left, top, right, bottom):
    return (left < XS) & (right > XS) & (top < YS) & (bottom > YS)


def save_layer(path, geometries, crs, **fields):
    columns = [np.array(values) for values in fields.values()]
    options = {"geometry_type": "Unknown", "crs": crs}
    pyogrio.raw.write(path, shapely.to_wkb(geometries), columns, list(fields), **options)
    return path


def project_to_map(geometry, crs="EPSG:32617"):
    def project_points(points):
        return np.column_stack(rasterio.warp.transform("EPSG:32617", crs, *(UTM @ points.T)))

    return shapely.transform(geometry, project_points)


@pytest.mark.parametrize("seed", range(5))
def test_polygons_with_holes_match_gdal_in_any_window(image, seed):
    rng = np.random.default_rng(seed)
    ring = shapely.MultiPoint(rng.uniform(-10, 70, (30, 2))).convex_hull
    ring = ring.difference(shapely.Point(30.2, 20.1).buffer(9))
    self_intersecting = shapely.Polygon(rng.uniform(10, 30, (7, 2)))
    masks = save_geojson(
        image.with_name("s.geojson"),
        make_feature(self_intersecting, name="a"),
        make_feature(ring, name="b"),
    )
    labels = read_labelled_images(image, masks).images.images[0].labels
    expected = rasterio.features.rasterize([(ring, 2), (self_intersecting, 1)], SHAPE)
    for window in get_full_window(labels), *get_full_window(labels).iter_tiles(17):
        assert np.array_equal(labels.read(window)[0], expected[window.slices])


def test_qupath_formats_and_planes_are_read(tmp_path):
    tifffile.imwrite(
        tmp_path / "z.tif",
        np.array([make_grey_noise(n) for n in range(3)]),
        imagej=True,
        metadata={"axes": "ZYX"},
    )
    old_format = make_feature(
        shapely.box(1, 2, 5, 6), classification={"name": "Gleason 3", "colorRGB": -1}
    )
    new_format = make_feature(
        shapely.box(3, 3, 9, 9), {"c": -1, "z": 2, "t": 0}, classification={"names": ["T", "P"]}
    )
    unclassified = make_feature(shapely.box(0, 0, 4, 4), objectType="annotation")
    masks = save_json(
        tmp_path / "z.json", [old_format | {"id": "PathAnnotationObject"}, new_format, unclassified]
    )
    first, third = read_class_names(tmp_path / "z.tif", masks)
    assert np.array_equal(first, np.where(make_box_mask(1, 2, 5, 6), "Gleason 3", ""))
    assert np.array_equal(third, np.where(make_box_mask(3, 3, 9, 9), "T: P", ""))
    assert "have no class: 1 in" in " ".join(
        read_labelled_images(tmp_path / "z.tif", masks).messages
    )


def test_labelme_files_next_to_images_are_found(image):
    bitmap = BytesIO()
    Image.fromarray(np.array([[1, 0, 1], [0, 1, 1]], bool)).save(bitmap, "PNG")
    annotations = {
        "rectangle": [[9, 8], [2, 3]],
        "circle": [[30, 20], [30, 25]],
        "polygon": [[40, 0], [50.2, 0], [40, 10.2]],
        "linestrip": [[1.5, 30.5], [5.5, 30.5], [5.5, 33.5]],
        "point": [[20.9, 2.1]],
        "mask": [[50, 30], [52, 31]],
    }
    mask = b64encode(bitmap.getvalue()).decode()
    shapes = [
        {"label": f"{shape_type}-1", "shape_type": shape_type, "points": points, "mask": mask}
        for shape_type, points in annotations.items()
    ]
    save_json(image.with_suffix(".json"), {"shapes": shapes, "imageHeight": 40, "imageWidth": 60})
    expected = np.full(SHAPE, "", "U9")
    expected[make_box_mask(2, 3, 9, 8)] = "rectangle"
    expected[np.hypot(XS - 30, YS - 20) < 5] = "circle"
    expected[(XS > 40) & (XS + YS < 50.2)] = "polygon"
    expected[2, 20] = "point"
    expected[30, 1:6] = expected[30:34, 5] = "linestrip"
    expected[[30, 30, 31, 31], [50, 52, 51, 52]] = "mask"
    for data, masks in (image, None), (image.parent, None), (image.parent, image.parent):
        assert np.array_equal(read_class_names(data, masks)[0], expected)


def test_every_imagej_roi_type_is_rasterised(image):
    def make_roi(name, kind, **fields):
        return ImagejRoi(name=name, roitype=kind, **fields)

    def make_roi_from_points(name, kind, points):
        roi = ImagejRoi.frompoints(points, name=name)
        roi.roitype = kind
        return roi

    hollow = [0, 40, 20, 1, 50, 20, 1, 50, 30, 1, 40, 30, 4]
    hollow += [0, 42, 22, 1, 45, 22, 1, 45, 25, 1, 42, 25, 4]
    hollow += [0, 50, 0, 2, 55, 21, 60, 0, 4]  # A parabola.
    rois = [
        make_roi("rect-1", ROI_TYPE.RECT, left=1, top=2, right=6, bottom=5),
        make_roi("oval", ROI_TYPE.OVAL, left=10, top=2, right=24, bottom=10),
        make_roi("line", ROI_TYPE.LINE, x1=4.5, y1=20, x2=14.5, y2=20, stroke_width=3),
        make_roi_from_points("dots", ROI_TYPE.POINT, [[3, 30], [7, 33]]),
        make_roi_from_points("poly", ROI_TYPE.POLYGON, [[20, 30], [25, 30], [25, 34], [20, 34]]),
        make_roi(
            "hollow",
            ROI_TYPE.RECT,
            multi_coordinates=np.float32(hollow),
            shape_roi_size=len(hollow),
        ),
        make_roi("0012-0034", ROI_TYPE.RECT, left=30, top=2, right=35, bottom=5),
    ]
    roiwrite(image.with_name("a_RoiSet.zip"), rois)
    expected = np.full(SHAPE, "", "U9")
    expected[make_box_mask(1, 2, 6, 5)] = "rect"
    expected[make_box_mask(5, 19, 15, 22)] = "line"
    expected[np.hypot((XS - 17) / 7, (YS - 6) / 4) < 1] = "oval"
    expected[[30, 33], [3, 7]] = "dots"
    expected[make_box_mask(20, 30, 25, 34)] = "poly"
    expected[make_box_mask(40, 20, 50, 30) & ~make_box_mask(42, 22, 45, 25)] = "hollow"
    expected[10.5 - 0.42 * (XS - 55) ** 2 > YS] = "hollow"
    assert np.array_equal(read_class_names(image)[0], expected)


def test_roi_labels_only_its_slice(tmp_path):
    tifffile.imwrite(tmp_path / "z.tif", np.array([make_grey_noise(n) for n in range(5)]))
    size = {"roitype": ROI_TYPE.RECT, "right": 4, "bottom": 4}
    rois = [ImagejRoi(name="a", position=2, **size), ImagejRoi(name="b", z_position=4, **size)]
    roiwrite(tmp_path / "RoiSet.zip", rois)
    pages = read_labelled_images(tmp_path / "z.tif", tmp_path / "RoiSet.zip").images.images
    assert [page.name[-6:] for page in pages] == ["page 2", "page 4"]
    assert [page.labels.read(get_full_window(page.labels)).max() for page in pages] == [1, 2]


@pytest.mark.parametrize(
    ("name", "crs"), [("s.gpkg", "EPSG:3358"), ("s.shp", "EPSG:4326"), ("s.geojson", "EPSG:3857")]
)
def test_gis_layers_are_reprojected_and_their_codes_follow_the_legend(tmp_path, name, crs):
    annotations = [
        shapely.box(*bounds) for bounds in ((2, 3, 9, 8), (20.1, 5.1, 20.3, 5.3), (90, 0, 99, 9))
    ]
    masks = save_layer(tmp_path / name, project_to_map(annotations, crs), crs, class_id=[7, 3, 3])
    expected = np.where(
        make_box_mask(2, 3, 9, 8), "wood", np.where(make_box_mask(20, 5, 21, 6), "class_3", "")
    )
    scene = save_scene(tmp_path / "scene.tif")
    assert np.array_equal(read_class_names(scene, masks, classes={7: "wood"})[0], expected)
    classes = read_labelled_images(scene, masks).images.classes
    assert [definition.number for definition in classes] == [3, 7]


def test_one_layer_of_points_labels_several_scenes(tmp_path):
    save_scene(tmp_path / "west.tif")
    save_scene(tmp_path / "east.tif", transform=UTM @ UTM.translation(60, 0))
    points = project_to_map(shapely.points([[5.2, 6.9], [70.5, 1.5]]), "EPSG:4326")
    points = [*points, shapely.Point(9, 0)]  # Outside the domain of their UTM zone.
    masks = save_layer(tmp_path / "p.gpkg", points, "EPSG:4326", Cover=np.array([*"abb"], object))
    east, west = read_class_names(tmp_path, masks)
    assert np.argwhere(west == "a").tolist() == [[6, 5]]
    assert np.argwhere(east == "b").tolist() == [[1, 10]]


@pytest.mark.parametrize("in_pixels", [False, True])
@pytest.mark.parametrize(
    "georeferencing",
    [
        ("EPSG:32617", UTM),
        ("EPSG:32660", UTM.translation(203000, -3950000) @ UTM),
        ("EPSG:4326", rasterio.Affine(0.01, 0, 179.7, 0, -0.01, 10)),
    ],
    ids=["projected", "projected over the antimeridian", "degrees over the antimeridian"],
)
def test_exported_regions_round_trip_to_the_same_labels(cli, tmp_path, georeferencing, in_pixels):
    scene = save_scene(tmp_path / "scene.tif", *georeferencing)
    rules = tmp_path / "k.rules"
    rules.write_text(RULES)
    cli("regions", rules, scene, "-o", tmp_path / "r.geojson", *["--pixel-coordinates"] * in_pixels)
    expected = np.where(make_grey_noise() < 100, "dark", "type-2")
    assert np.array_equal(read_class_names(scene, tmp_path / "r.geojson")[0], expected)


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["pore-1", "Pore_2", "grain 1"], {"pore", "grain"}),
        (["phase 1", "phase 1", "phase 2"], {"phase 1", "phase 2"}),
        (["class_1", "class_2", "__ignore__"], {"class_1", "class_2"}),
    ],
)
def test_counters_are_dropped_from_names(image, names, classes):
    shapes = [make_feature(shapely.box(n, 0, n + 1, 5), name=name) for n, name in enumerate(names)]
    masks = save_geojson(image.with_suffix(".geojson"), *shapes)
    assert set(read_class_names(image, masks)[0].flat) == {"", *classes}


def test_uncovered_pixels_are_background_if_the_option_or_the_rules_say_so(image):
    masks = save_two_boxes(image.with_name("s.geojson"), "dark", "dark")
    expected = np.where(
        make_box_mask(0, 0, 5, 5) | make_box_mask(10, 10, 20, 20), "dark", "background"
    )
    assert np.array_equal(read_class_names(image, masks, zero="background")[0], expected)
    objects = read_labelled_images(image, masks, zero="background").images.images[0].objects
    assert np.array_equal(
        objects.read(get_full_window(objects))[0],
        make_box_mask(0, 0, 5, 5) + 2 * make_box_mask(10, 10, 20, 20),
    )
    rules = parse(RULES.replace("type-2", "background"))
    assert np.array_equal(read_class_names(image, masks, rulebase=rules)[0], expected)


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: save_two_boxes(path, "", ""), "has no shape with a class"),
        (lambda path: save_two_boxes(path, "a-1", "a-2"), r"only one class is labelled \(a\)"),
        (
            lambda path: save_geojson(path, make_feature(shapely.box(70, 0, 80, 9), name="a")),
            "all lie outside",
        ),
        (
            lambda path: save_geojson(path, make_feature(shapely.box(8.1, 5.1, 8.2, 5.2))),
            "not georeferenced",
        ),
        (lambda path: save_geojson(path, crs={"properties": {"name": "mine"}}), "unknown CRS"),
        (
            lambda path: save_json(path, {"shapes": [], "imageHeight": 4, "imageWidth": 6}),
            "drawn on 6×4",
        ),
        (
            lambda path: save_geojson(path, make_feature(shapely.box(0, 0, 1e300, 9))),
            "not a number below",
        ),
        (lambda path: save_json(path, {"exposure": 3}), "neither GeoJSON nor"),
        (lambda path: path.write_text('{"type": "Feat'), "truncated"),
    ],
)
def test_invalid_shape_files_are_named_with_the_reason(image, write_file, message):
    write_file(masks := image.with_name("s.json"))
    with pytest.raises(RulekbError, match=f"s.json.*{message}"):
        read_labelled_images(image, masks)


def test_shapefile_requires_its_crs_and_the_geo_extra(tmp_path, image, monkeypatch):
    masks = save_layer(
        tmp_path / "s.shp", project_to_map([shapely.box(2, 3, 9, 8)]), "EPSG:32617", code=[1]
    )
    masks.with_suffix(".prj").unlink()
    with pytest.raises(RulekbError, match="unknown CRS"):
        read_labelled_images(save_scene(tmp_path / "scene.tif"), masks)
    for module in "pyogrio", "pyogrio.raw":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RulekbError, match=r"rulekb\[geo\]"):
        read_labelled_images(tmp_path / "scene.tif", masks)
    geojson = save_two_boxes(tmp_path / "s.geojson")
    assert set(read_class_names(image, geojson)[0].flat) == {"", "a", "b"}
