"""The page of a history, in a real browser."""

import pytest

from ci_tool.history import page as history_page
from ci_tool.history.building import build_history
from harness import browser
from harness.reports import DECODE, ROPE, failure, night, nightly, report, save, timed, timing, with_every_section, year


def render(folder):
    return history_page.render(build_history([folder]))


def page_with_text_everywhere(text, folder):
    could_not_test = report(4, verdict="error", error={"message": text, "hint": text})
    save(folder, report(1), with_every_section(text), could_not_test)
    (folder / "<img src=x>.json").write_text("{}")  # it is skipped, so the page names it
    return render(folder)


def test_text_from_logs_stays_text(show, tmp_path, new_server):
    text = browser.text_with_markup(new_server().url)
    page = show(page_with_text_everywhere(text, tmp_path / "reports"))
    browser.check_that_text_stays_text(page, text)
    assert page.locator(".nights td.fail").get_attribute("title").startswith(f"{night(2)}:\n{text} failed")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_schemes_are_readable_on_a_phone(show, tmp_path, scheme):
    html = page_with_text_everywhere("unbroken" * 30, tmp_path / "reports")
    browser.check_that_it_is_readable_on_a_phone(show, html, scheme)


def test_a_year_of_nights(show, tmp_path):
    page = show(render(save(tmp_path / "year", *year(200))))
    assert page.locator("h1").inner_text() == f"Pin FlashInfer {nightly(361)}"
    verdicts = page.locator(".nights tbody tr").first.locator("td")
    assert verdicts.count() == 365
    assert verdicts.and_(page.locator(".missing")).count() == 7
    count_columns = "rows => rows.map(row => [...row.cells].reduce((sum, cell) => sum + cell.colSpan, 0))"
    assert page.locator(".nights tr").evaluate_all(count_columns) == [366] * 17
    assert 0 < verdicts.last.bounding_box()["x"] < 1200, "it opens at the newest night"
    assert "failed 29 of 358 runs" in page.locator("#flaky").inner_text()


def test_the_grid_marks_each_night_with_more_than_colour(show, tmp_path):
    runs = [
        report(1, level="host"),
        report(2, failure(ROPE)),
        report(4, tests={DECODE: "passed"}),
        report(5),
        report(900, verdict="error"),
    ]
    page = show(render(save(tmp_path / "few", *runs)))
    verdicts, cause = (row.locator("td").all_inner_texts() for row in page.locator(".nights tbody tr").all())
    assert verdicts == ["○", "✕", "·", "✓", "✓", "·", "!"]
    assert cause == ["", "✕", "·", "?", "✓", ""]


def test_the_last_nights_of_a_workload_are_plotted(show, tmp_path):
    runs = [timed(number, timing("within-threshold")) for number in (1, 60)]
    runs.append(timed(61, timing("slowdown"), against="0.6.1"))
    page = show(render(save(tmp_path / "few", *runs)))
    earlier, later = (dot.bounding_box() for dot in page.locator("#speed circle").all())
    assert earlier["x"] < page.locator("#speed .new-baseline").bounding_box()["x"] < later["x"]
    assert later["y"] < page.locator("#speed .threshold").bounding_box()["y"] < earlier["y"]
    assert "slower 1.25 times as long (1.21 to 1.29)" in page.locator("#speed").inner_text()
