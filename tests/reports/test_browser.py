"""The report in a real browser, opened from disk with the network off."""

import os
import shutil

import pytest

import rlgames

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(not (BROWSER or os.environ.get("CI")), reason="needs Chromium")


@pytest.fixture(scope="module")
def page(shelf, tmp_path_factory, odd):
    from playwright.sync_api import sync_playwright

    assert BROWSER, "CI must have Chromium"
    file = tmp_path_factory.mktemp("report") / "report.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlgames.reports.page.films.SECONDS", 2)
        rlgames.report(shelf / "runs/study", output=file, title=odd)
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu"])
        page = browser.new_context(offline=True).new_page()
        page.set_default_timeout(120_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, problems.append)
        page.on(
            "request", lambda asked: asked.url[:5] in ("file:", "data:") or problems.append(asked)
        )
        page.goto(file.as_uri())
        page.problems = problems
        yield page
        browser.close()


@pytest.fixture(autouse=True)
def without_errors_or_requests(page):
    yield
    assert page.problems == []


def lines_in(chart):
    return chart.evaluate("chart => chart.data.filter(trace => trace.name).map(trace => trace.y)")


def test_names_stay_text(page, odd):
    assert page.title() == page.inner_text("h1") == odd
    page.locator(".validation .nsewdrag").hover(position={"x": 200, "y": 100}, force=True)
    page.wait_for_selector(".validation .hoverlayer .legendtext")
    assert any(odd[:20] in text for text in page.locator(".hoverlayer text").all_text_contents())
    assert page.locator("img").count() == 0


def test_curves_respond(page):
    chart = page.locator(".training")
    scores = lines_in(chart)
    assert len(scores) == chart.locator(".js-fill").count() == 2
    page.locator(".legend button").first.click()
    assert lines_in(chart) == scores[1:]
    page.locator(".legend button").first.click()
    page.select_option(".quantity", label="length")
    assert min(lines_in(chart)[0]) >= 1 >= max(scores[0])
    page.select_option(".clock", "episodes")
    assert chart.locator(".xtitle").text_content() == "episodes"
    whole, box = chart.evaluate("chart => chart.layout.xaxis.range"), chart.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 100, steps=3)
    page.mouse.up()
    page.wait_for_function(
        f"document.querySelector('.training').layout.xaxis.range[1] < {whole[1]}"
    )


def test_videos_play_and_their_charts_follow_and_seek(page):
    assert page.locator(".film").count() == 4
    for film in page.locator(".film").all():
        video, playhead = film.locator("video"), film.locator(".playhead")
        start = playhead.evaluate("line => line.offsetLeft")
        video.evaluate("video => video.play()")
        page.wait_for_function("video => video.currentTime > 0.1", arg=video.element_handle())
        video.evaluate("video => video.pause()")
        assert video.evaluate("video => video.getVideoPlaybackQuality().totalVideoFrames") > 0
        page.wait_for_function(f"line => line.offsetLeft > {start}", arg=playhead.element_handle())

        times = film.evaluate("film => JSON.parse(film.querySelector('script').text).times")
        width = film.locator(".timeline").bounding_box()["width"]
        for x, step in ((width - 14, len(times)), (54, 1)):
            film.locator(".timeline").click(position={"x": x, "y": 50})
            page.wait_for_function("video => !video.seeking", arg=video.element_handle())
            time = video.evaluate("video => video.currentTime")
            assert sum(start <= time for start in times) == step
            assert playhead.evaluate("line => line.offsetLeft") == pytest.approx(x, abs=6)
            assert film.locator(".now").inner_text().startswith(f"Step {step}: value")


def test_it_suits_a_phone_the_dark_and_paper(page):
    def paper():
        return page.locator(".validation").evaluate("chart => chart.layout.paper_bgcolor")

    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("document.documentElement.scrollWidth <= 360")
    page.wait_for_function("document.documentElement.dataset.theme == 'dark'")
    assert paper() != "#ffffff"
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert paper() == "#ffffff"
