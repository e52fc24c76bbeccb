"""The report in a browser. tests/outputs/test_page_figures.py holds its figures against the commands'."""

import re
import shutil
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from itertools import cycle

import numpy as np
import pytest
import yara_x
from compiled import build, family_source
from pages import NARROW, browser, clipboard, column, fits_its_width, focused, is_on_screen  # noqa: F401
from running import kinsift, page_in

import kinsift as library
from kinsift.model.verdicts import Verdict

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}"
SPACED = "three   spaces      and six, in a string that is long enough to be listed first"
LONG = "Trojan.Win32.Downloader.Banker.variant-{}"


@pytest.fixture(scope="module")
def report(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    model = shutil.copy(world / "model", folder / "families.kinsift")
    strings = "".join(
        f'\nEXPORT const char *s{n}(void) {{ return "{text}"; }}'
        for n, text in enumerate([f"{HOSTILE} and some more words", SPACED])
    )
    with zipfile.ZipFile(folder / "x.zip", "w") as archive:
        archive.writestr(HOSTILE, build(family_source("hazel") + strings, "elf64", "-O2").read_bytes())
        archive.writestr("in\u200bvoice\u202e.exe", b"MZ")
    for old, new in (("alder", "<b>alder"), ("birch", LONG.format("a")), ("cedar", LONG.format("b"))):
        kinsift("rename", model, old, new)
    kinsift(
        "report", model, world / "new", world / "unseen", folder / "x.zip", folder / "absent", "-o", folder / "r.html"
    )
    return (folder / "r.html").as_uri()


@pytest.fixture
def opened(browser):  # noqa: F811
    with ExitStack() as stack:
        pages = []

        def open(address, **settings):
            pages.append(stack.enter_context(page_in(browser, **settings)))
            pages[-1].goto(address)
            return pages[-1]

        yield open
        assert all(url.startswith(("file:", "data:")) for page in pages for url in page.requests)


@pytest.fixture
def page(opened, report):
    return opened(report)


def search(page, words):
    page.fill("#search", words)
    return column(page, 1)


def test_the_page_counts_sorts_and_shows_hostile_text_as_text(page):
    assert page.locator("#counts b:visible").all_inner_texts()[:3] == ["4", "0", "13"]
    assert "Evidence for <b>alder" in page.inner_text("#detail")
    assert page.locator("#detail svg.graph rect").count() > 1
    assert page.locator("#clusters details.rule").count() == 3
    for _ in range(2):
        page.get_by_role("button", name="score").click()
    scores = list(filter(None, column(page, 5)))
    assert scores == sorted(scores, reverse=True)
    assert len(search(page, "ONERROR")) == 1
    assert page.inner_text("#detail").count(HOSTILE) == 2
    assert page.locator("img").count() == 0
    page.locator("#clusters .members").first.click()
    assert column(page, 2) == ["unknown"] * 4


def test_the_panel_follows_a_search_and_a_filter(page):
    (name,) = search(page, "ginkgo-2")
    assert (page.inner_text("#detail .name"), page.inner_text("#detail h2 span")) == (name, "unknown")
    search(page, "")
    page.click("#counts .error")
    assert page.inner_text("#detail h2") == "error"
    search(page, "nothing has this")
    assert page.inner_text("#detail") == "No sample is chosen."


def test_search_finds_nearest_families_reasons_and_invisible_characters(page):
    name, nearest = column(page, 1)[1], column(page, 3)[1]
    assert nearest not in name
    assert name in search(page, nearest)
    assert set(column(page, 3)) == {nearest}
    assert len(search(page, "like no known family")) == 13
    for words in ("invoice.exe", "in\u200bvoice\u202e.exe", r"in\u200bvoice"):
        assert [name.partition("!")[2] for name in search(page, words)] == [r"in\u200bvoice\u202e.exe"]
    search(page, "known")
    assert column(page, 2) == ["known"] * 4


def test_a_forgotten_filter_says_what_it_hides(page):
    page.click("#counts .known")
    assert search(page, "elm-") == []
    assert "4 more that match the search are hidden" in page.inner_text("#filters")
    page.click("#filters button")
    assert len(column(page, 1)) == 4
    assert page.is_hidden("#filters")


@pytest.mark.parametrize("size", [NARROW["viewport"], {"width": 1280, "height": 420}])
def test_a_chosen_rows_panel_is_on_the_screen(opened, report, size):
    page = opened(report, viewport=size)
    for row in (16, 0):
        page.locator("#samples tbody tr").nth(row).click()
        assert is_on_screen(page, "#detail h2")
        assert page.inner_text("#detail .name") == column(page, 1)[row]


def test_the_focus_stays_through_sorting_filtering_paging_and_choosing(page):
    for selector in ("th[data-key=score] button", "#counts .unknown", "#next"):
        page.focus(selector)
        before = focused(page)
        page.keyboard.press("Enter")
        assert focused(page) == before
    page.focus("#samples tbody tr >> nth=2")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "detail"
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowDown")
    assert focused(page).startswith(page.inner_text("#detail .name"))
    assert page.inner_text("#detail .name") == column(page, 1)[3]


def test_a_name_and_a_rule_can_be_copied(page):
    page.locator("#samples tbody td").nth(5).click(click_count=3)
    assert page.evaluate("getSelection().toString()").strip() == column(page, 1)[1]
    page.get_by_role("button", name="Copy the name").click()
    assert clipboard(page) == column(page, 1)[1]
    page.get_by_role("button", name="Copy the rule").first.click()
    assert yara_x.compile(clipboard(page))


def test_at_390_pixels_nothing_overflows_and_long_families_stay_whole(opened, report):
    page = opened(report, **NARROW)
    page.locator("#samples tbody tr").nth(1).click()
    assert fits_its_width(page)
    boxes = page.locator("#samples tbody td:visible").evaluate_all(
        "cells => cells.map(cell => [cell.scrollWidth - cell.clientWidth, cell.getBoundingClientRect().right])"
    )
    assert all(cut <= 1 and right <= 390 for cut, right in boxes)
    assert page.locator("#samples tbody td").first.bounding_box()["width"] > 300
    assert column(page, 3)[1:3] == [LONG.format("a"), LONG.format("b")]


def test_the_dark_theme_is_dark_and_readable(opened, report):
    def luminance(colour):
        channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
        return np.where(channels > 0.04045, ((channels + 0.055) / 1.055) ** 2.4, channels / 12.92) @ [
            0.2126,
            0.7152,
            0.0722,
        ]

    for scheme in ("light", "dark"):
        page = opened(report, color_scheme=scheme)
        ground = luminance(page.locator("#detail").evaluate("part => getComputedStyle(part).backgroundColor"))
        inks = page.locator("#counts button, .faint, h1").evaluate_all("all => all.map(e => getComputedStyle(e).color)")
        assert (ground < 0.1) == (scheme == "dark")
        ratios = [(luminance(ink) + 0.05) / (ground + 0.05) for ink in inks]
        assert min(max(ratio, 1 / ratio) for ratio in ratios) >= 4.5  # WCAG's AA


def test_runs_of_spaces_stay(page):
    search(page, "onerror")
    assert SPACED in page.inner_text("#detail")


def test_the_page_names_its_model_and_date(page):
    about = page.inner_text("#about")
    assert "families.kinsift" in about
    assert about.count(str(datetime.now(UTC).year)) == 2


@pytest.fixture(scope="module")
def review(world):
    return library.load(world / "model").review(world / "new")


def with_verdicts(review, changes, path):
    explanations = [
        replace(each, verdict=replace(each.verdict, **change))
        for each, change in zip(cycle(review.explanations), changes, strict=False)
    ]
    scored = sum(each.verdict.score is not None for each in explanations)
    points = np.random.default_rng(0).random((scored + len(review.known_rows), 2))
    discovery = replace(review.discovery, membership=[None] * len(changes))
    library.write_report(replace(review, explanations=explanations, points=points, discovery=discovery), path)
    return path.as_uri()


def test_far_scores_stand_apart_from_the_threshold_and_are_rounded_once(review, opened, tmp_path):
    near = review.model.calibration.threshold * 1.01
    scores = [239238.25, 5000.0625, *[1e4] * 10, near]
    page = opened(with_verdicts(review, [{"verdict": "unknown", "score": s} for s in scores], tmp_path / "r.html"))
    assert column(page, 5)[:2] == ["239238.250", "5000.062"]
    assert "12 far off, up to 239238.250" in page.text_content("#scores")
    edge = float(page.get_attribute("#scores .threshold", "x1"))
    bars = {bar.text_content(): float(bar.get_attribute("x")) for bar in page.locator("#scores rect.unknown").all()}
    assert bars["1 sample"] == pytest.approx(edge)
    assert bars["12 samples"] > edge + 100


def test_wrappers_and_other_files_show_their_own_facts(review, opened, tmp_path):
    unscored = {"score": None, "p_value": None, "confidence": None, "family": None, "nearest": None}
    changes = [
        unscored | {"verdict": "container", "type": "nsis", "size": 12345, "contains": ("birch",), "id": "setup.exe"},
        {"id": "setup.exe!a", "parent": "setup.exe", "family": "birch", "submitted_sha256": "ab" * 32, "packer": "UPX"},
        unscored | {"verdict": "unsupported", "type": "pdf"},
    ]
    page = opened(with_verdicts(review, changes, tmp_path / "r.html"))
    page.locator("#samples tbody tr").first.click()
    assert (page.inner_text("#counts .container b"), page.inner_text("#counts .unsupported b")) == ("1", "1")
    assert all(fact in page.inner_text("#detail") for fact in ("nsis", "12,345 bytes", "birch"))
    page.locator("#samples tbody tr").nth(1).click()
    assert all(fact in page.inner_text("#detail") for fact in ("setup.exe", "ab" * 32, "UPX"))


def test_shared_code_is_shown_without_a_name_and_a_lone_stranger_has_no_nearest(review, opened, tmp_path, monkeypatch):
    record, shared = Verdict.record, {"alder": [{"family": "alder", "share": 0.625}], None: []}
    monkeypatch.setattr(Verdict, "record", lambda self: record(self) | {"shares_code_with": shared[self.nearest]})
    novel = [replace(each, new=each.evidence[:1]) for each in review.explanations]
    changes = [{"verdict": "unknown", "family": None, "nearest": nearest} for nearest in shared]
    page = opened(with_verdicts(replace(review, explanations=novel), changes, tmp_path / "r.html"))
    assert column(page, 3) == ["aldershares 62% with alder", ""]
    assert all(part in page.inner_text("#detail") for part in ("62% with alder", "shares with alder", "What differs"))
    page.locator("#samples tbody tr").nth(1).click()
    assert not re.search("null|undefined|shares", page.inner_text("#detail"))


def test_the_page_holds_10000_samples(review, opened, tmp_path):
    page = opened(with_verdicts(review, [{"id": f"sample-{n}"} for n in range(10_000)], tmp_path / "r.html"))
    assert page.inner_text("#page") == "1 to 25 of 10,000"
    page.click("#map")
    assert page.inner_text("#page") != "1 to 25 of 10,000"
    assert page.inner_text('#samples [aria-current="true"] td') == page.inner_text("#detail .name")
    search(page, "sample-9999")
    assert column(page, 3) == ["dogwood"]


def test_a_batch_without_any_program_still_gives_a_page(model, tmp_path, opened):
    kinsift("report", model, tmp_path / "absent", "-o", tmp_path / "r.html")
    assert column(opened((tmp_path / "r.html").as_uri()), 2) == ["error"]
