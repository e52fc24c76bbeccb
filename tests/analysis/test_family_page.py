"""The page of families, and the workbench's view of them, in a browser."""

from dataclasses import replace

import yara_x
from lineages import PARENTS, version
from pages import NARROW, browser, clipboard, fits_its_width, focused  # noqa: F401
from running import kinsift, page_in, serving

import kinsift as library

HOSTILE = "</script><img src=x onerror=alert(1)>" + "x" * 80


def drawn_parents(page):
    """By following each line of the drawing from one dot to another."""
    page.wait_for_selector("#family circle")
    ends = page.evaluate("""() => {
        const dots = [...document.querySelectorAll("#family circle")];
        const away = (dot, { x, y }) => Math.hypot(dot.cx.baseVal.value - x, dot.cy.baseVal.value - y);
        const at = (point) => dots.findIndex((dot) => away(dot, point) < 1);
        const lines = [...document.querySelectorAll("#family path")];
        return lines.map((line) => [at(line.getPointAtLength(0)), at(line.getPointAtLength(line.getTotalLength()))]);
    }""")
    names = [
        text.split()[1].partition("from")[0].rpartition("/")[2]
        for text in page.locator(".variant summary").all_text_contents()
    ]
    return {names[0]: None} | {names[child]: names[parent] for parent, child in ends}


def test_the_page_draws_the_descent_and_leads_by_keyboard_to_who_shares_code(browser, forked, tmp_path):  # noqa: F811
    kinsift("family", forked, "-o", tmp_path / "families.html")
    with page_in(browser, **NARROW) as page:
        page.goto((tmp_path / "families.html").as_uri())
        page.fill("#family-search", "FOR")
        page.keyboard.press("Enter")
        page.wait_for_selector("#family h2:has-text('fork')")
        assert drawn_parents(page) == PARENTS
        assert page.locator(".groups li").all_text_contents() in (["fork", "borrower"], ["borrower", "fork"])
        for _ in range(len(PARENTS) + 1):
            page.keyboard.press("Tab")
        assert focused(page) == "borrower"
        page.keyboard.press("Enter")
        page.wait_for_selector("#family h2:has-text('borrower')")
        assert (fits_its_width(page), len(page.requests)) == (True, 1)


def test_a_thousand_families_with_hostile_names_fit_and_stay_text(browser, forked, tmp_path):  # noqa: F811
    one = library.load(forked).family("fork")
    names = [f"{HOSTILE}{number}" for number in range(1000)]
    families = [
        replace(one, family=name, shares_code_with=[replace(one.shares_code_with[0], family=names[number ^ 1])])
        for number, name in enumerate(names)
    ]
    library.write_family_page(families, tmp_path / "families.html")
    with page_in(browser, **NARROW) as page:
        page.goto((tmp_path / "families.html").as_uri())
        page.fill("#family-search", "x500")
        page.keyboard.press("Enter")
        page.wait_for_selector("#family h2:has-text('x500')")
        assert page.locator(".groups [aria-current=true]").all_text_contents() == [names[500]]
        assert (fits_its_width(page), page.locator("img").count()) == (True, 0)


def test_the_workbench_shows_the_families_and_drafts_a_rule(browser, forked):  # noqa: F811
    with serving(forked) as client, page_in(browser) as page:
        page.goto(str(client.base_url))
        page.get_by_role("button", name="Families").click()
        page.locator(".names button", has_text="fork").click()
        page.wait_for_selector("#family h2:has-text('fork')")
        assert drawn_parents(page) == PARENTS
        page.get_by_role("button", name="Draft a YARA rule").click()
        page.get_by_role("button", name="Copy the rule").click()
        page.wait_for_selector("text=Copied")
        assert yara_x.compile(clipboard(page)).scan(version("b2", "elf-arm64")).matching_rules
        assert client.get("/page/family", params={"place": 0, "model": "another"}).status_code == 409
