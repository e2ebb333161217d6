"""The HTML report, opened as a local file in Chromium."""

import os
import re
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import rulekb
from rulekb import limits

MARKUP = "</script><img src=x onerror=alert(1)>"
MARKUP_RULES = f"""rulebase "<b>Spots</b> & $title"
match evidence
image bands grey range 0..255 grid 1
attribute light = brightness()
class ground
class "{MARKUP}"
rule "<i>shade": if [light < 100] then ground +2
# <script>alert(2)</script>
rule glare: if [light >= 100] then "{MARKUP}" +1
"""
MANY_RULES = (
    "image bands grey range 0..255 grid 2\n"
    "attribute light = brightness()\nattribute blur = mean(brightness(), window=8)\n"
    "attribute rough = contrast(window=4)\nclass ground prior +1\nclass spot\n"
    + "".join(
        f"rule r{n}: if [blur > {60 + 5 * n} ± 40] then spot +0.{99 - n}\n" for n in range(12)
    )
    + "step smooth(window=4)\nunknown unless spot has [rough = 0..9] tolerance 1\n"
)
LOAN_RULES = """attribute age: number
attribute debt: number
attribute load = debt / age
class good
class bad
rule settled: if [age > 50 ± 50] then good +2
rule strained: if any of ([load > 5] [debt > 900]) then bad +1 because "Too much debt"
"""
COVER_RULES = """match flexible
attribute x1: 0..54
attribute x2: 0..54
class wood
class sand
rule wood_1: if [x1 = 1..3] [x2 = 1] then wood
rule sand_1: if [x1 >= 30] then sand
"""
CHROMIUM_FLAGS = (
    "disable-gpu disable-quic no-first-run disable-sync "
    "disable-background-networking disable-component-update"
)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in CHROMIUM_FLAGS.split()]
        with playwright.chromium.launch(executable_path=executable, args=flags) as chromium:
            yield chromium


@pytest.fixture(scope="module")
def monitored_page(browser):
    """A page, and a log of its errors, console messages, dialogs and requests for other files."""
    page, unexpected_events = browser.new_page(has_touch=True), []
    page.on("pageerror", lambda error: unexpected_events.append(error))
    page.on("console", lambda message: unexpected_events.append(message.text))
    page.on("dialog", lambda dialog: (unexpected_events.append(dialog.message), dialog.dismiss()))

    def record_request(request):
        if not request.url.endswith("/report.html"):
            unexpected_events.append(request.url)

    page.on("request", record_request)
    return page, unexpected_events


@pytest.fixture
def open_report(monitored_page, cli, tmp_path, monkeypatch):
    """Writes and opens a report. spots.png has 4 regions: the ground, a square, a bar, a pixel."""
    monkeypatch.chdir(tmp_path)
    pixels = np.full((200, 300), 40, np.uint8)
    pixels[20:120, 30:130], pixels[150:170, 200:240], pixels[190, 7] = 200, 150, 255
    Image.fromarray(pixels).save("spots.png")
    page, unexpected_events = monitored_page

    def write_and_open(rules, source):
        Path("kb.rules").write_text(rules)
        cli("report", "kb.rules", source, "-o", "report.html")
        page.set_viewport_size({"width": 1000, "height": 600})
        page.goto((tmp_path / "report.html").as_uri())
        return page

    unexpected_events.clear()
    yield write_and_open
    assert unexpected_events == []


@pytest.fixture
def loan_table(open_report):
    """Row n has the age n / 2, and the confidence in good rises with age. Row 2 is wrong."""
    rows = [f"{n / 2},0,{'bad' if n == 2 else 'good'}" for n in range(1, 150)]
    Path("loans.csv").write_text("\n".join(["age,debt,kind", *rows, "10,1000,bad"]))
    return "loans.csv"


def to_screen_point(page, x, y):
    box = page.locator("#layers").bounding_box()
    return box["x"] + (x + 0.5) * box["width"] / 300, box["y"] + (y + 0.5) * box["height"] / 200


def click_pixel(page, x, y):
    """Click a pixel of the image, and return the text of the explanation pane."""
    page.evaluate("document.getElementById('view').scrollIntoView({block: 'center'})")
    page.mouse.click(*to_screen_point(page, x, y))
    return page.inner_text("#why")


def replace_text(page, field, text):
    page.focus(field)
    page.keyboard.press("Control+A")
    page.keyboard.press("Backspace")
    page.keyboard.type(text)


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def get_focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def list_row_numbers(page):
    return [int(text) for text in page.locator("#list td:first-child").all_inner_texts()]


def measure_centre_offset(page, x, y):
    view = page.locator("#view").bounding_box()
    centre = view["x"] + view["width"] / 2, view["y"] + view["height"] / 2
    return np.abs(np.subtract(to_screen_point(page, x, y), centre)).max()


def capture_image_crops(page):
    """Return each 200×300 crop of a screenshot at 1:1, since the image may lie between pixels."""
    screenshot = np.asarray(
        Image.open(BytesIO(page.locator("#layers").screenshot())).convert("RGB")
    )
    return [
        screenshot[y : y + 200, x : x + 300]
        for y, x in np.ndindex(len(screenshot) - 199, len(screenshot[0]) - 299)
    ]


def test_click_explains_the_region_and_links_to_its_rule_and_back(open_report):
    page = open_report(MARKUP_RULES, "spots.png")
    assert page.inner_text("h1") == "<b>Spots</b> & $title"
    explanation = click_pixel(page, 210, 160)
    for expected in ("Region 3", f"{MARKUP} (73.1%)", "800 px", "[light >= 100] holds on 100.0%"):
        assert expected in explanation
    assert "0.0017% of the image" in click_pixel(page, 7, 190)  # 1 of 60,000
    page.touchscreen.tap(*to_screen_point(page, 190, 160))
    expect(page.locator("#why h3")).to_have_text("Region 1")
    replace_text(page, "#search", "glare")
    assert "# <script>alert(2)" in page.inner_text("#listing article:visible")
    page.click("#why .reasons a")
    assert 'rule "<i>shade"' in get_focused(page)
    page.go_back()
    expect(page.locator("#why")).to_be_in_viewport()


def test_image_report_works_by_keyboard(open_report):
    page, tab_stops = open_report(MARKUP_RULES, "spots.png"), []
    while not tab_stops or tab_stops[-1] != "view":
        press_keys(page, "Tab")
        tab_stops.append(get_focused(page))
        assert len(tab_stops) < 30
    assert {"Finding", "number", "opacity", "zoom-in"} <= set(tab_stops)
    press_keys(page, "n", "n", "n", "p")
    assert page.inner_text("#why h3") == "Region 2"
    press_keys(page, "Escape")
    assert page.inner_text("#why h3") == "Why?"
    replace_text(page, "#search", "shade")
    assert page.input_value("#search") == "shade"
    assert page.inner_text("#rules-status") == "1 of 2 rules shown."


def test_selection_only_adds_an_outline_and_the_overlay_equals_the_labels(open_report, cli):
    page = open_report(MARKUP_RULES, "spots.png")
    page.click("#zoom-actual")
    click_pixel(page, 210, 160)
    page.focus("#opacity")
    press_keys(page, "Home")
    original, near_outline = (
        np.asarray(Image.open("spots.png").convert("RGB")),
        np.zeros((200, 300), bool),
    )
    near_outline[147:173, 197:243], near_outline[153:167, 203:237] = True, False
    changed = min(((crop != original).any(2) for crop in capture_image_crops(page)), key=np.sum)
    assert not changed[~near_outline].any()
    assert changed[150, 200:240].all()
    assert changed[150:170, 239].all()
    press_keys(page, "End", "Escape")
    cli("classify", "kb.rules", "spots.png", "-o", "out")
    labels = np.asarray(Image.open("out/spots.png").convert("RGB"))
    assert any(np.array_equal(crop, labels) for crop in capture_image_crops(page))


def test_zoom_centres_the_selection_drag_pans_and_a_number_finds_a_tiny_region(open_report):
    page = open_report(MARKUP_RULES, "spots.png")
    click_pixel(page, 210, 160)
    press_keys(page, "+", "+", "+")
    assert measure_centre_offset(page, 219.5, 159.5) < 10
    x, y = to_screen_point(page, 220, 160)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 150, y + 90, steps=2)
    page.mouse.up()
    assert to_screen_point(page, 220, 160) == pytest.approx((x + 150, y + 90), abs=1)
    assert page.inner_text("#why h3") == "Region 3"
    replace_text(page, "#number", "4")
    ring = page.locator("#outline circle.stroke")
    expect(ring).to_be_in_viewport(ratio=0.9)
    assert ring.bounding_box()["width"] > 30
    replace_text(page, "#number", "5")
    assert "The regions run from 1 to 4" in page.inner_text("#why")


def test_amounts_equal_those_of_explain_and_collapsed_rules_expand(open_report, cli):
    page = open_report(MANY_RULES, "spots.png")
    click_pixel(page, 80, 70)
    page.click("summary:text('The exact sum')")
    assert "r11" not in page.inner_text("#why > details:last-child")
    page.focus("summary:text('7 more rules')")
    press_keys(page, "Enter")
    report_text = page.inner_text("#why > details:last-child")
    cli_text = cli("explain", "kb.rules", "spots.png", "--region", "2", "--all").stdout
    amount_pattern = r"[+-]\d+\.\d\d\b"
    cli_evidence = cli_text[cli_text.index("Evidence") :]
    assert sorted(re.findall(amount_pattern, report_text)) == sorted(
        re.findall(amount_pattern, cli_evidence)
    )
    assert len(set(re.findall(amount_pattern, report_text))) > 12
    sentence = page.inner_text(".sentence").strip()
    assert sentence in " ".join(cli_text.split())


def test_legend_links_to_rules_and_an_attribute_to_its_description_and_patches(open_report):
    page = open_report(MANY_RULES, "spots.png")
    page.click("#legend a:has-text('spot')")
    expect(page.locator("#listing article").first).to_be_in_viewport()
    assert page.inner_text("#rules-status") == "12 of 12 rules shown."
    assert page.locator("#meanings article:visible strong").all_inner_texts() == ["blur", "rough"]
    attribute_link = page.locator("#listing article:has-text('unknown unless') a")
    meaning = attribute_link.get_attribute("title")
    attribute_link.click()
    assert meaning
    assert f"rough: {meaning}" in get_focused(page)
    read_centre_pixel = "c => c.getContext('2d').getImageData(48, 48, 1, 1).data[0]"
    patch_rows = page.locator("#meanings article:has-text('blur:') .patches")
    assert [
        patch_rows.nth(n).locator("canvas").first.evaluate(read_centre_pixel) for n in (0, 1)
    ] == [40, 200]
    replace_text(page, "#search", "zebra")
    assert page.inner_text("#rules-status") == "No rule matches."


def test_directory_report_survives_reload_narrow_viewport_and_printing(open_report):
    Path("set").mkdir()
    Path("spots.png").rename("set/b.png")
    Image.new("L", (300, 200), 200).save("set/a.png")
    page = open_report(MARKUP_RULES, "set")
    overview = page.inner_text("#overview")
    assert "41.0%" in overview  # 49,199 of 120,000 pixels are ground
    assert "2 ± 1.4" in overview  # 1 and 3 bright regions
    assert page.locator(".chart rect").count() == 16
    page.click("#overview a:text('b.png')")
    click_pixel(page, 210, 160)
    replace_text(page, "#search", "glare")
    page.wait_for_url("**search=glare")
    page.reload()
    assert "800 px" in page.inner_text("#why")
    assert page.locator("#listing article:visible").count() == 1
    page.set_viewport_size({"width": 390, "height": 700})
    page.wait_for_function("() => document.getElementById('layers').offsetWidth < 390")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert "Region 2" in click_pixel(page, 80, 70)
    press_keys(page, "+", "+", "+")
    assert b"/Subtype /Image" in page.pdf()
    page.emulate_media(media="print")
    image_box, shows_controls = page.locator("#layers").bounding_box(), page.is_visible("#zoom-in")
    printed = page.inner_text("body")
    page.emulate_media(media="null")
    assert all(expected in printed for expected in ("41.0%", "10,000 px", "rule glare"))
    assert image_box["width"] <= 390
    assert not shows_controls


def test_regions_beyond_the_limit_get_a_short_explanation(open_report, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPORT_EXPLANATIONS", 8)  # One image gets a quarter of this.
    page = open_report(MARKUP_RULES, "spots.png")
    replace_text(page, "#number", "4")
    explanation = page.inner_text("#why")
    for expected in ("(73.1%), mainly by glare", "room only for 2 regions", "explain --region 4"):
        assert expected in explanation


def test_rows_can_be_sorted_filtered_and_selected_by_number_or_arrow_keys(open_report, loan_table):
    page = open_report(LOAN_RULES, loan_table)
    evaluation = rulekb.open("kb.rules").evaluate(loan_table)
    assert page.locator("#headline strong").all_inner_texts()[:2] == [
        "99.3%",
        f"{evaluation.auc:.3f}",
    ]
    assert page.locator(".chart .curve").count() == 3
    page.click("#list th:has-text('Confidence')")
    assert list_row_numbers(page)[:3] == [1, 2, 3]
    press_keys(page, "Enter")
    assert list_row_numbers(page)[:2] == [149, 148]
    replace_text(page, "#filter", "age > 73 good")
    assert list_row_numbers(page) == [149, 148, 147]
    page.click("#list td:text-is('149')")
    press_keys(page, "ArrowDown", "ArrowDown", "ArrowUp")
    assert page.inner_text("#why h3") == "Row 148"
    replace_text(page, "#filter", "size>1")
    assert "No column is called “size”" in page.inner_text("#list-status")
    replace_text(page, "#number", "1")
    assert page.inner_text("#list [aria-selected=true] td") == "1"
    replace_text(page, "#number", "150")
    assert "because “Too much debt”" in page.inner_text(".sentence")
    page.click("#why a:text('[load > 5]')")
    assert "load = debt / age" in get_focused(page)
    page.focus("#only")
    press_keys(page, "ArrowDown")
    assert list_row_numbers(page) == [2]
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_limits_keep_the_wrong_and_least_confident_rows(open_report, loan_table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPORT_ROWS", 4)
    monkeypatch.setattr(limits, "MAX_REPORT_EXPLANATIONS", 2)
    Path(loan_table).write_text(
        "age,debt,kind\n90,0,good\n99,0,bad\n80,0,good\n20,0,good\n5,0,good\n"
    )
    page = open_report(LOAN_RULES, loan_table)
    assert list_row_numbers(page) == [2, 3, 4, 5]
    for number, expected in (
        ("5", "because of age"),
        ("4", "explain --row 4"),
        ("1", "are listed"),
    ):
        replace_text(page, "#number", number)
        assert expected in page.inner_text("#why")


def test_covers_show_their_degrees_and_cells_stay_text(open_report):
    Path("rows.csv").write_text(f"x1,x2,note,kind\n2,1,{MARKUP},wood\n40,1,,sand\n2,12,,sand\n")
    page = open_report(COVER_RULES, "rows.csv")
    assert "66.7%" in page.inner_text("#headline")
    assert MARKUP in page.inner_text("#list")
    page.locator("#list tbody tr").last.click()
    page.click("#why summary")
    explanation = page.inner_text("#why")
    for expected in ("Row 3", "0.900", "[x2 = 1] is 12, off by 11, degree 0.8", "sand_1"):
        assert expected in explanation


def test_a_row_has_one_confidence_in_the_list_and_in_its_explanation(open_report):
    """The confidence is 1 / (1 + exp(-0.0462)) = 0.511548, which rounds to 0.5115 and to 51.2%."""
    Path("rows.csv").write_text("x\n1\n")
    rules = "attribute x: number\nclass a\nclass b\nrule r: if [x > 0] then a +0.0462\n"
    page = open_report(rules, "rows.csv")
    page.click("#list td:first-child")
    assert "51.2%" in page.inner_text("#list")
    assert "(51.2%)" in page.inner_text("#why")
