"""Small rule bases with known labels, and a driver that simulates a user of the terminal UI."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rulekb.tui.app import RulekbApp
from rulekb.workspace.inputs import InputOptions
from rulekb.workspace.workspace import Workspace

STRIPE_RULES = """format 2
rulebase "Stripes"
match {match}
image bands grey range 0..255 grid 1

attribute light: number 0..255 = brightness()

class dark
class bright

# Too strict: it misses the grey stripe.
rule shade:
  if [light < 100]
  then dark{high_weight}

rule glare:
  if [light >= 110]
  then bright{low_weight}
"""

LOAN_RULES = """rulebase "Loans"
match {match}

attribute income: number 0..100
attribute housing: one of own, rent

class approve
class decline

# Regular pay.
rule earner:
  if [income >= 40]
  then approve{high_weight}

rule renter:
  if [housing = rent] [income < 36]
  then decline{low_weight}
"""

APPLICANTS_CSV = (
    "income,housing,outcome\n52,own,approve\n15,rent,decline\n35,rent,approve\n20,rent,decline\n"
)


def write_rule_file(template, match):
    """Write `kb.rules` from `template`. Only evidence matching has weights."""
    low_weight, high_weight = (" +1", " +2") if match == "evidence" else ("", "")
    text = template.format(match=match, low_weight=low_weight, high_weight=high_weight)
    Path("kb.rules").write_text(text)


@pytest.fixture(params=["evidence", "flexible"])
def match(request):
    return request.param


@pytest.fixture
def write_stripe_rules(tmp_path, monkeypatch):
    """A function that writes rules for an image and returns the arguments for `run_tui`.

    The image has three stripes of 32 px. The default rules misclassify the middle one.
    """
    monkeypatch.chdir(tmp_path)
    for name, values in (("stripes.png", [40, 120, 200]), ("truth.png", [1, 1, 2])):
        Image.fromarray(np.tile(np.repeat(np.uint8(values), 32), (64, 1))).save(name)
    Path("legend.csv").write_text("value,name\n1,dark\n2,bright\n")

    def write_rules(match="evidence", template=STRIPE_RULES):
        write_rule_file(template, match)
        return {"paths": ["kb.rules", "stripes.png"], "masks": "truth.png", "classes": "legend.csv"}

    return write_rules


@pytest.fixture
def write_loan_rules(tmp_path, monkeypatch):
    """A function that writes rules for a table and returns the arguments for `run_tui`.

    The table has four rows. The default rules misclassify the third.
    """
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(APPLICANTS_CSV)

    def write_rules(match="evidence", template=LOAN_RULES):
        write_rule_file(template, match)
        return {"paths": ["kb.rules", "rows.csv"]}

    return write_rules


class TuiDriver:
    """Each action waits for the background jobs that it starts, and returns the screen's text."""

    def __init__(self, pilot):
        self.pilot, self.app, self.notifications = pilot, pilot.app, {}

    @property
    def workspace(self):
        return self.app.screen.workspace

    @property
    def image_view(self):
        return self.app.screen.query_one("ImageView")

    @property
    def screen_text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def notification_text(self):
        return " ".join(notification.message for notification in self.notifications.values())

    async def wait_until_idle(self):
        await self._drain_events()
        return "" if self.app._exit else self.screen_text

    async def _drain_events(self):
        """Wait until two consecutive polls find no input, job, worker or callback pending."""
        idle_poll_count, previous_jobs = 0, None
        while idle_poll_count < 2 and not self.app._exit:
            await self.app.input_queue.join()
            await self.pilot.pause(0)
            runners = [screen.jobs for screen in self.app.screen_stack if hasattr(screen, "jobs")]
            workers = [worker for worker in self.app.workers if not worker.is_finished]
            await asyncio.gather(*(worker.wait() for worker in workers), return_exceptions=True)
            jobs = [job for runner in runners for job in runner._latest_jobs.values()]
            is_busy = workers or jobs != previous_jobs or any(runner.is_busy for runner in runners)
            previous_jobs = jobs
            await asyncio.sleep(0.005 if is_busy else 0)
            self.notifications |= {item.identity: item for item in self.app._notifications}
            idle_poll_count = 0 if is_busy or self.app.screen._callbacks else idle_poll_count + 1

    async def press_keys(self, *keys):
        """Press `keys`, waiting after each of them."""
        for key in keys:
            await self.pilot.press(key)
            await self._drain_events()
        return "" if self.app._exit else self.screen_text

    async def type_text(self, text, *keys):
        """Press the characters of `text` and then `keys`, without waiting between them."""
        await self.pilot.press(*text, *keys)
        return await self.wait_until_idle()

    def _pixel_to_cell(self, x, y):
        column, row = self.image_view.viewport.pixel_to_dot(x, y)
        return column, row // 2

    async def click_pixel(self, x, y):
        await self.pilot.click("ImageView", self._pixel_to_cell(x, y))
        return await self.wait_until_idle()

    async def click_text(self, text):
        lines = self.screen_text.split("\n")
        row = next(index for index, line in enumerate(lines) if text in line)
        await self.pilot.click(offset=(lines[row].index(text), row))
        return await self.wait_until_idle()

    async def drag_pointer(self, start_pixel, end_pixel):
        start_cell, end_cell = self._pixel_to_cell(*start_pixel), self._pixel_to_cell(*end_pixel)
        await self.pilot.mouse_down("ImageView", start_cell)
        await self.pilot.hover("ImageView", end_cell)
        await self.pilot.mouse_up("ImageView", end_cell)
        return await self.wait_until_idle()

    def get_pixel_colour(self, x, y):
        """Return the RGB foreground colour of the terminal cell that displays pixel (`x`, `y`)."""
        column, row = self._pixel_to_cell(x, y)
        return np.array(list(self.image_view.render_line(row))[column].style.color.triplet)


@pytest.fixture
def run_tui():
    """An async context manager that yields a `TuiDriver`, and checks the number of errors shown."""

    @asynccontextmanager
    async def run_app(paths=(), size=(80, 24), expected_error_count=0, **options):
        app = RulekbApp(Workspace.open(paths, InputOptions(**options)) if paths else None)
        async with app.run_test(size=size) as pilot:
            driver = TuiDriver(pilot)
            await driver.wait_until_idle()
            yield driver
        errors = [n.message for n in driver.notifications.values() if n.severity == "error"]
        assert len(errors) == expected_error_count, errors

    return run_app
