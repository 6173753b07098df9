"""report.html, in a real browser."""

import pytest

from ci_tool.report.model import Report
from ci_tool.report.pages import run as run_page
from harness import browser
from harness.reports import COMMITS_LINK, failure, many_tests, report, timed, timing, with_every_section
from harness.tool import CAVEAT


def render(run):
    return run_page.render(Report.model_validate(run))


def test_text_from_logs_stays_text(show, new_server):
    text = browser.text_with_markup(new_server().url)
    browser.check_that_text_stays_text(show(render(with_every_section(text))), text)


def test_the_policy_would_stop_markup_that_got_through(tab, new_server):
    markup = f"<script>document.title = 'ran'</script><img src={new_server().url}/a></main>"
    with tab.expect_event("requestfailed") as refused:
        tab.goto("about:blank")
        tab.set_content(render(report(1)).replace("</main>", markup))
    assert refused.value.failure == "csp"
    assert tab.title().startswith("PASS")
    tab.goto("about:blank")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_schemes_are_readable_on_a_phone(show, scheme):
    browser.check_that_it_is_readable_on_a_phone(show, render(with_every_section("unbroken" * 30)), scheme)


def test_what_each_section_says(show):
    page = show(render(with_every_section("it")))
    headline = "✕ FAIL (Partly Tested): tests failed with FlashInfer it at level gpu (arch 9.0a)"
    assert page.locator("h1").inner_text() == headline
    assert page.locator(".caveat").inner_text() == CAVEAT
    sections = page.locator("section").evaluate_all("sections => sections.map(section => section.id)")
    assert sections == ["causes", "speed", "kernels", "tolerance", "environment", "shards", "waivers", "time", "tests"]
    assert "it is the first bad wheel" in page.locator("#causes").inner_text()
    rows = [row.split() for row in page.locator(".kernels tbody tr").all_inner_texts()]
    assert rows == [["it", "✕", "1"], ["rope", "✓", "1"], ["paged"], ["decode", "✓", "1"]]
    assert page.locator("#tolerance .badge").all_inner_texts() == ["✕ 40 times", "✓ 50%", "✓ 25%"]
    assert page.locator("#environment a").get_attribute("href") == COMMITS_LINK


def test_a_stack_can_be_unfolded_by_keyboard(show):
    page = show(render(with_every_section("it")))
    stack = page.locator("#causes details pre").first
    assert not stack.is_visible()
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "Stack":
            break
    page.keyboard.press("Enter")
    assert stack.is_visible()


def test_of_ten_thousand_tests_only_the_chosen_file_is_laid_out(show):
    tests = many_tests(10_000)
    page = show(render(report(1, failure(*list(tests)[-500:]), tests=tests)))
    assert page.locator(".tests li").count() == 10_000
    count_visible = "lists => lists.filter(list => list.checkVisibility()).length"
    assert page.locator(".tests").evaluate_all(count_visible) == 0
    page.locator("#kernels a").first.click()
    assert page.locator(".tests").evaluate_all(count_visible) == 1
    assert page.locator(".tests li").first.inner_text().startswith("failed")


def test_ratios_are_plotted_on_a_logarithmic_axis(show):
    wide = timing("could-not-tell", "wide", ratio=9e9, low=0, high=1e300)
    page = show(render(timed(1, timing("faster", "half", ratio=0.5), wide, timing("slowdown", "twice", ratio=2))))
    twice, off_the_axis, half = page.locator("#speed .ratio > svg").all()

    def middle(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2

    one = middle(twice.locator(".one"))
    assert one < middle(twice.locator(".threshold")) < middle(twice.locator("circle"))
    assert middle(twice.locator("circle")) - one == pytest.approx(one - middle(half.locator("circle")), abs=1)
    assert (off_the_axis.locator("path").count(), off_the_axis.locator("circle").count()) == (2, 0)
    assert off_the_axis.locator(".interval").bounding_box()["width"] < off_the_axis.bounding_box()["width"] + 10
    assert page.locator("#speed .badge").all_inner_texts() == ["✕ slower", "? could not tell", "✓ faster"]
