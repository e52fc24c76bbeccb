import zipfile
from dataclasses import replace

import numpy as np
import pytest
from compiled import build, family_source
from running import browser_page, kinsift

import kinsift as library

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page
        assert page.seen["errors"] == []
        assert all(url.startswith(("file:", "data:")) for url in page.seen["requests"])


def column(page, number):
    return page.locator(f"#samples tbody td:nth-child({number})").all_inner_texts()


def test_the_page_counts_sorts_searches_and_shows_hostile_text_as_text(world, model, tmp_path, page):
    source = family_source("hazel") + f'\nEXPORT const char *s(void) {{ return "{HOSTILE} and some more words"; }}'
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr(HOSTILE, build(source, "elf64", "-O2").read_bytes())
    kinsift("rename", model, "alder", "<b>alder")
    inputs = world / "new", world / "unseen", tmp_path / "x.zip", tmp_path / "absent"
    kinsift("report", model, *inputs, "-o", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator("#counts b").all_inner_texts() == ["4", "0", "13", "0", "1"]
    assert "Evidence for <b>alder" in page.inner_text("#detail")
    assert page.locator("#detail svg.graph rect").count() > 1
    assert "threshold" in page.text_content("#scores")
    assert page.locator("#clusters details").count() == 3

    for _ in range(2):
        page.get_by_role("button", name="score").click()
    scores = column(page, 5)[:-1]
    assert scores == sorted(scores, reverse=True)
    page.fill("#search", "ONERROR")
    page.click("#samples tbody tr")
    assert len(column(page, 1)) == 1
    assert page.inner_text("#detail").count(HOSTILE) == 2
    assert page.locator("img").count() == 0
    page.locator("#clusters button").first.click()
    assert column(page, 2) == ["unknown"] * 4


def test_the_page_holds_10000_samples(world, tmp_path, page):
    review = library.load(world / "model").review(world / "new")
    explanations = [
        replace(each, verdict=replace(each.verdict, id=f"sample-{n}"))
        for n, each in enumerate(review.explanations * 2500)
    ]
    points = np.random.default_rng(0).random((10_000 + len(review.known_rows), 2))
    discovery = replace(review.discovery, membership=[None] * 10_000)
    library.write_report(
        replace(review, explanations=explanations, points=points, discovery=discovery), tmp_path / "r.html"
    )
    page.goto((tmp_path / "r.html").as_uri())
    assert page.inner_text("#page") == "1 to 25 of 10000"
    page.click("#map")
    assert page.locator("tr.chosen").count() == 1
    page.fill("#search", "sample-9999")
    assert column(page, 3) == ["dogwood"]


def test_a_batch_without_any_program_still_gives_a_page(model, tmp_path, page):
    kinsift("report", model, tmp_path / "absent", "-o", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert column(page, 2) == ["error"]
