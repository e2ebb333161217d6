"""Regions that are joined through a stack."""

import csv

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from skimage import measure

import rulekb
from rulekb import Reading, RulekbError
from rulekb.cli.main import main
from rulekb.errors import RulekbWarning
from tests.prediction.test_stacks import make_blobs, write_stack

RULES = """
image bands grey range 0..255 {image_options}
class dark
class light
attribute shade = brightness()
rule lit: if [shade > 180] then light +1
rule unlit: if [shade <= 180] then dark +1
{stage}
"""


def open_rules(directory, image_options="type uint8", stage=""):
    (directory / "kb.rules").write_text(
        RULES.format(image_options=image_options, stage=stage), "utf-8"
    )
    return rulekb.open(directory / "kb.rules")


def measure_with_skimage(volume, spacing):
    numbers = measure.label((volume > 180) + 1, connectivity=1)
    return numbers, measure.regionprops(numbers, volume, spacing=spacing)


@pytest.mark.parametrize("options", [{}, {"tile": 16, "threads": 3}])
def test_volumes_agree_with_regionprops(tmp_path, options):
    volume = make_blobs(6, 40, 50)
    path, output = write_stack(tmp_path / "s.tif", volume), tmp_path / "numbers.tif"
    regions = open_rules(tmp_path).regions(path, output, **options)
    numbers, expected = measure_with_skimage(volume, (50, 5, 5))
    written = tifffile.imread(output)
    assert len(regions) == len(expected) == len(np.unique(written.astype(int) << 16 | numbers))
    assert [region.pixels for region in regions] == np.bincount(written.ravel())[1:].tolist()
    for region in regions:
        measurements, (x, y) = region.measurements, region.point
        assert written[measurements["z"] - 1, y, x] == region.number
        properties = expected[numbers[measurements["z"] - 1, y, x] - 1]
        assert measurements["volume"] == pytest.approx(properties.area)
        assert measurements["diameter"] == pytest.approx(properties.equivalent_diameter_area)
        assert measurements["length"] == pytest.approx(properties.axis_major_length, abs=1e-3)
        assert measurements["mean_grey"] == pytest.approx(properties.intensity_mean)
        assert [measurements[f"centre_{axis}"] for axis in "zyx"] == pytest.approx(
            properties.centroid
        )
        components = (measure.label(plane, connectivity=1)[plane] for plane in properties.image)
        assert region.area == 25 * max(np.bincount(component).max() for component in components)
    assert regions.census.classes["light"].summary.share == pytest.approx((volume > 180).mean())
    with tifffile.TiffFile(output) as tiff:
        assert (tiff.series[0].axes, tiff.imagej_metadata["spacing"]) == ("ZYX", 50)


def make_rod(*shape):
    volume = np.zeros((*shape, 20, 20), np.uint8)
    volume[..., 5:9, 5:10] = 255
    return volume


def test_time_points_are_not_joined(tmp_path):
    path = write_stack(tmp_path / "s.tif", make_rod(2, 3))
    regions = open_rules(tmp_path).regions(path, tmp_path / "r.csv", class_name="light")
    with (tmp_path / "r.csv").open() as file:
        rows = [
            (row["t"], row["pixels"], row["volume"], row["nearest"]) for row in csv.DictReader(file)
        ]
    assert rows == [("1", "60", "75000.0", ""), ("2", "60", "75000.0", "")]
    assert [summary.count for summary in regions.census.classes["light"].by_image] == [1, 1]


def test_the_frames_of_a_time_series_have_2d_regions(tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", make_rod(5), imagej=True, metadata={"axes": "TYX"})
    regions = open_rules(tmp_path).regions(tmp_path / "s.tif", class_name="light").to_dicts()
    assert [(row["t"], row["pixels"], "volume" in row) for row in regions] == [
        (t, 20, False) for t in range(1, 6)
    ]


def test_a_selected_page_and_a_single_section_have_2d_regions(tmp_path):
    stack = write_stack(tmp_path / "s.tif", make_rod(3))
    single_section = write_stack(tmp_path / "1.tif", make_rod(1))
    kb = open_rules(tmp_path)
    for regions in kb.regions(stack, page=2), kb.regions(single_section):
        assert [region.pixels for region in regions] == [380, 20]


def test_without_a_spacing_they_are_measured_in_voxels(tmp_path):
    path, kb = write_stack(tmp_path / "s.tif", make_rod(3), None), open_rules(tmp_path)
    with pytest.warns(RulekbWarning, match="states no spacing"):
        regions = kb.regions(path)
    assert (regions.census.unit, regions[1].measurements["volume"]) == ("px", 60)
    assert kb.regions(path, reading=Reading(pixel_size="1x1x2um"))[1].measurements["volume"] == 120


def test_regions_that_were_split_are_not_joined_again(tmp_path):
    z, y, x = np.ogrid[:4, :40, :70]
    balls = [np.hypot(y - 20, x - centre - 2 * z) < 12 for centre in (20, 41)]
    path = write_stack(tmp_path / "s.tif", np.uint8(255) * (balls[0] | balls[1]))
    assert len(open_rules(tmp_path).regions(path, class_name="light")) == 1
    kb = open_rules(tmp_path, stage="region step split(class=light)")
    assert len(kb.regions(path, class_name="light")) == 2


def test_a_volume_is_explained_under_its_number(tmp_path):
    volume, kb = make_rod(4), open_rules(tmp_path)
    volume[0], volume[2, 9] = 0, 255
    explanation = kb.explain(path := write_stack(tmp_path / "s.tif", volume), region=2)
    assert (explanation.label, explanation.location.endswith("on page 3)")) == ("light", True)
    with pytest.raises(RulekbError, match="has no region 3"):
        kb.explain(path, region=3)


def test_outputs_that_need_one_page_or_one_image_type_fail(tmp_path):
    path, kb = write_stack(tmp_path / "s.tif", make_rod(3)), open_rules(tmp_path)
    with pytest.raises(RulekbError, match="say which, with `page`"):
        kb.regions(path, tmp_path / "r.geojson")
    (error,) = kb.regions([path, write_stack(tmp_path / "1.tif", make_rod(1))]).failed
    assert "only one of them is a stack" in str(error)


def test_the_command_shows_volumes(tmp_path):
    path, kb = write_stack(tmp_path / "s.tif", make_rod(3)), open_rules(tmp_path)
    stdout = CliRunner().invoke(main, ["regions", str(kb.path), str(path)]).output
    assert "Volume (nm³)" in stdout
    assert "75,000" in stdout


def test_rules_without_a_format_line_join_regions(tmp_path):
    kb = open_rules(tmp_path, image_options="")
    assert kb.regions(write_stack(tmp_path / "s.tif", make_rod(3)))[1].pixels == 60


@pytest.mark.parametrize(("nodata_sections", "sizes"), [([1], [380, 380, 20, 20]), ([0, 1, 2], [])])
def test_a_section_with_no_data_separates_the_regions(tmp_path, nodata_sections, sizes):
    volume = make_rod(3).astype(np.float32)
    volume[nodata_sections] = np.nan
    path, kb = write_stack(tmp_path / "s.tif", volume), open_rules(tmp_path, "type float")
    assert [region.pixels for region in kb.regions(path, tmp_path / "n.tif")] == sizes


def test_the_region_stage_runs_on_each_section_separately(tmp_path):
    volume = make_rod(6)
    volume[::2, 5:9, 7:] = 0
    kb = open_rules(tmp_path, stage="region rule speck: if [pixels < 10] then dissolve")
    (outcome,) = kb.classify_files(write_stack(tmp_path / "s.tif", volume), tmp_path / "out").done
    assert (tifffile.imread(outcome.labels) == 2).sum(axis=(1, 2)).tolist() == [0, 20] * 3


@pytest.mark.parametrize(("nodata_section", "expected"), [(0, "no"), (1, "yes"), (3, "yes")])
def test_a_volume_next_to_a_section_with_no_data_is_cut(tmp_path, nodata_section, expected):
    volume = np.pad(make_rod(1), [(2, 2), (0, 0), (0, 0)]).astype(np.float32)
    volume[nodata_section] = np.nan
    path, kb = write_stack(tmp_path / "s.tif", volume), open_rules(tmp_path, "type float")
    (region,) = kb.regions(path, class_name="light")
    assert region.measurements["touches_border"] == expected
