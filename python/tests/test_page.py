"""The page in headless Chromium: what it shows is what the command's other files hold."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from oracle import command, perceptron
from PIL import Image
from playwright.sync_api import sync_playwright

import gradgram

NASTY = ['<b>&"', "</script><script>alert(1)</script>", "<!-- {script} ü"]

#: The page gives five digits.
DIGITS = {"rel": 2e-4, "abs": 2e-6}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None and "GRADGRAM_REQUIRE_BROWSER" not in os.environ:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """Any message in its console, or any request beyond its own file, fails the test."""
    page, faults = browser.new_page(viewport={"width": 1300, "height": 900}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


class Run:
    """One run of `map --html`, open in the page."""

    def __init__(self, page, folder, sizes, *words, **tables):
        gradgram.Network.from_torch(perceptron(*sizes)).save(folder / "net")
        for name, values in tables.items():
            if isinstance(values, np.ndarray):
                np.save(file := folder / f"{name}.npy", values)
            else:
                values.to_csv(file := folder / f"{name}.csv", index=False, header=name != "labels")
            words += (f"--{name}", file)
        done = command("map", "--model", folder / "net", "--html", "--save-matrix", "--out", folder / "out", *words)
        assert done.returncode == 0, done.stderr
        self.page, self.folder = page, folder / "out"
        self.matrix, self.points = np.load(self.folder / "matrix.npy"), self.table("points")
        self.order = self.points.sort_values("position")["point"].to_numpy()
        page.goto((self.folder / "map.html").as_uri())

    def table(self, name):
        return pd.read_csv(self.folder / f"{name}.csv")

    def place(self, row, column, shape):
        box = self.page.locator("#map .plot").bounding_box()
        return box["x"] + box["width"] * (column + 0.5) / shape[1], box["y"] + box["height"] * (
            1 - (row + 0.5) / shape[0]
        )

    def hover(self, row, column, shape):
        self.page.mouse.move(*self.place(row, column, shape))
        return self.tip()

    def tip(self):
        """The points that it names, and its value."""
        points = [int(text) for text in self.page.locator("#tip .point").all_text_contents()]
        return points, float(self.page.locator("#tip .value").text_content())

    def check_tip(self, expected=None):
        points, value = self.tip()
        assert expected is None or points == list(expected)
        assert value == pytest.approx(self.matrix[tuple(points)], **DIGITS)

    def rows(self, section):
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.page.locator(f"#{section} tbody tr").evaluate_all(cells)


@pytest.fixture
def run(page, tmp_path):
    random = np.random.default_rng(0)
    points = pd.DataFrame(3 * random.normal(size=(60, 3)), columns=["speed", "<i>", "age"])
    return Run(page, tmp_path, [3, 10, 2], points=points, labels=pd.Series(random.choice(NASTY, 60)))


def test_hover_zoom_and_keys_read_the_matrix(run):
    for row, column in [(0, 0), (3, 50), (59, 17)]:
        run.hover(row, column, (60, 60))
        run.check_tip(run.order[[row, column]])
    assert "<i> = " in run.page.locator("#tip").text_content()

    run.hover(10, 20, (60, 60))
    run.page.mouse.down()
    run.hover(14, 29, (60, 60))
    run.page.mouse.up()
    assert run.page.locator("#chosen").is_hidden()
    for row, column in [(0, 0), (4, 9), (2, 3)]:
        run.hover(row, column, (5, 10))
        run.check_tip(run.order[[10 + row, 20 + column]])

    # The cursor goes on past the edge of the view.
    for key in ["ArrowUp"] * 4 + ["ArrowLeft", "+"]:
        run.page.keyboard.press(key)
    run.check_tip(run.order[[16, 22]])
    run.page.keyboard.press("Enter")
    assert run.page.locator("#chosen .point").text_content() == str(run.order[16])
    run.page.keyboard.press("Escape")
    assert run.page.locator("#zoom-out").is_disabled()
    run.hover(59, 0, (60, 60))
    run.check_tip(run.order[[59, 0]])


def test_a_click_lists_what_a_point_helps_and_harms_and_the_tables_sort(run):
    run.page.mouse.click(*run.place(33, 5, (60, 60)))
    values = pd.Series(run.matrix[run.order[33]]).drop(run.order[33])
    for section, expected in [("helps", values[values > 0].nlargest(8)), ("harms", values[values < 0].nsmallest(8))]:
        assert [int(row[0]) for row in run.rows(section)] == list(expected.index)
        assert [float(row[2]) for row in run.rows(section)] == pytest.approx(list(expected), **DIGITS)

    for heading, column, rises in [
        (None, "caused", False),
        ("|g|", "gradient_norm", False),
        ("|g|", "gradient_norm", True),
    ]:
        if heading:
            run.page.locator("#riskiest").get_by_role("button", name=heading).click()
        expected = run.points.sort_values(column, ascending=rises)[["point", "caused", "received", "gradient_norm"]]
        found = np.array([[row[0], *row[2:]] for row in run.rows("riskiest")], float)
        assert found == pytest.approx(expected.to_numpy(), **DIGITS)

    suspects = run.table("suspects")
    assert [row[:3] for row in run.rows("suspects")] == suspects.iloc[:, :3].astype(str).to_numpy().tolist()
    assert [float(row[3]) for row in run.rows("suspects")] == pytest.approx(list(suspects["score"]), **DIGITS)
    run.page.locator("#suspects tbody button").first.click()
    assert run.page.locator("#chosen .label").text_content() == suspects["label"][0]
    assert set(suspects["label"]) == set(NASTY) == set(run.page.locator("#map .y-ticks span").all_text_contents())


def test_it_has_the_pictures_colours_and_fits_a_narrow_window(run):
    pixels = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 60, 60).data]"
    found = np.reshape(run.page.locator("#map .plot canvas").evaluate(pixels), (60, 60, 4))[::-1, :, :3]
    # The picture's plot is 1,024 pixels on a side, and starts at (105, 135).
    middles = ((np.arange(60) + 0.5) * 1024 / 60).astype(int)
    expected = np.asarray(Image.open(run.folder / "interference.png"))[135 + 1023 - middles][:, 105 + middles]
    assert np.abs(found - expected).max() <= 2

    assert run.page.locator("#map").bounding_box()["height"] < 900
    run.page.set_viewport_size({"width": 340, "height": 700})
    run.hover(30, 59, (60, 60))
    run.check_tip(run.order[[30, 59]])
    tip = run.page.locator("#tip").bounding_box()
    assert run.page.evaluate("document.documentElement.scrollWidth") <= 340 and 0 <= tip["x"] <= 340 - tip["width"]


def test_a_large_map_is_blocks_and_a_sample_with_the_riskiest_and_the_suspects(page, tmp_path):
    random = np.random.default_rng(0)
    images, labels = random.normal(size=(2500, 5, 4)), pd.Series(random.integers(3, size=2500))
    run = Run(page, tmp_path, [20, 6, 1], points=images, labels=labels)
    assert "2,500 × 2,500 points is shown as blocks" in page.locator("#about").text_content()
    assert [int(row[0]) for row in run.rows("riskiest")] == list(run.points.nlargest(100, "caused")["point"])
    assert [int(row[0]) for row in run.rows("suspects")] == list(run.table("suspects")["point"][:100])

    page.locator("#map .plot").press("ArrowUp")
    rows, columns = (run.order[np.arange(2500) * 1024 // 2500 == block] for block in (513, 512))
    assert run.tip()[1] == pytest.approx(run.matrix[rows][:, columns].mean(), **DIGITS)

    page.click("#show-sample")
    for cell in [(1, 8), (7, 2)]:
        points, _ = run.hover(*cell, (10, 10))
        run.check_tip()
    pixels = """image => image.decode().then(() => {
        const context = new OffscreenCanvas(4, 5).getContext("2d");
        context.drawImage(image, 0, 0);
        return [...context.getImageData(0, 0, 4, 5).data];
    })"""
    thumbnail = page.locator("#tip img").last.evaluate(pixels)[::4]
    assert np.corrcoef(thumbnail, images[points[1]].flat)[0, 1] > 0.999


def test_two_sets_have_their_own_orders(page, tmp_path):
    random = np.random.default_rng(0)
    run = Run(
        page,
        tmp_path,
        [3, 10, 1],
        "--measure",
        "kernel",
        points=random.normal(size=(9, 3)),
        against=random.normal(size=(30, 3)),
    )
    columns = run.table("against").sort_values("position")["point"].to_numpy()
    for row, column in [(0, 29), (8, 3), (4, 4)]:
        run.hover(row, column, (9, 30))
        run.check_tip([run.order[row], columns[column]])


@pytest.mark.parametrize("count", [12, 50])
def test_over_a_plane_the_footprint_follows_the_pointer(page, tmp_path, count):
    run = Run(page, tmp_path, [2, 10, 1], "--grid", count, "--range", "-2:2,0:1")
    side, canvas = min(count, 45), page.locator("#map .plot canvas")
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    # The first input goes across, and the second up.
    source = (count - 1) * count
    assert run.hover(0, side - 1, (side, side)) == ([source], pytest.approx(run.points["caused"][source], **DIGITS))
    assert "(2, 0)" in page.locator("#map figcaption").text_content()
    assert canvas.evaluate("canvas => canvas.toDataURL()") != before

    page.mouse.click(*run.place(0, side - 1, (side, side)))
    run.hover(side - 1, 0, (side, side))
    run.check_tip([source, count - 1])
    run.hover(5, 7, (side, side))
    run.check_tip()
    assert ("blocks" in page.locator("#about").text_content()) == (count > side)


def test_python_writes_the_same_page_and_a_notebook_shows_it(page, tmp_path):
    whole = gradgram.Map(perceptron(3, 10, 2), torch.randn(21, 3))
    labels = np.array(NASTY * 7)
    shown = whole.explore(tmp_path / "map.html", labels=labels)
    assert (tmp_path / "map.html").read_text(encoding="utf-8") == shown.html
    page.set_content(shown._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#map .plot").press("ArrowRight")
    points = tuple(int(text) for text in frame.locator("#tip .point").all_text_contents())
    assert float(frame.locator("#tip .value").text_content()) == pytest.approx(whole.matrix()[points], **DIGITS)
    assert frame.locator("#tip .label").all_text_contents() == list(labels[list(points)])
    assert frame.locator("#suspects tbody button").first.text_content() == str(whole.suspects(labels).argmax())
