"""Naming clusters on the workbench, alone and from two browsers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from compiled import program
from input_files import zipped
from pages import browser, cells, column, drop, row  # noqa: F401
from running import kinsift, page_in, records, serving
from wrapped_files import mail, seven_zip

import kinsift as library
from kinsift.model.model import Model

expect = pytest.importorskip("playwright.sync_api", reason="Playwright drives the browser").expect
expect.set_options(timeout=40_000)


@pytest.fixture
def opened(browser):  # noqa: F811
    with ExitStack() as stack:

        def open(client):
            page = stack.enter_context(page_in(browser))
            page.goto(str(client.base_url))
            return page

        yield open


def releases(family, numbers=range(2)):
    return {f"{family}{number}": program(family, number).read_bytes() for number in numbers}


def preview(page, member, family):
    """Gives the button that enrols that sample's cluster."""
    cluster = row(page, member).locator("td:nth-child(4)")
    expect(cluster).not_to_be_empty()
    card = page.locator("#clusters article", has_text=cluster.inner_text())
    card.locator("details").first.evaluate("details => details.open = true")
    card.locator("input").fill(family)
    card.locator("input").press("Enter")
    button = card.get_by_role("button", name=f"Enrol as {family}")
    expect(button).to_be_visible()
    return button


def test_without_a_collection_a_page_keeps_its_files_to_itself_and_a_naming_changes_only_verdicts(world, model, opened):
    elm = releases("elm")
    kinsift("discover", model, world / "unseen" / "ginkgo")
    collection = model.with_name("model.collection.db")
    stored = collection.read_bytes()
    with serving(model, "--edit") as client:
        other, page = opened(client), opened(client)
        drop(other, {"secret": program("elm", 2).read_bytes()})
        expect(cells(other, 2)).to_have_text(["unknown"])
        birch = program("birch", 3, "pe64").read_bytes()
        drop(page, {"a.zip": zipped(elm), "b.eml": mail({"copy": elm["elm0"]}), "birch": birch})
        button = preview(page, "copy", "elm")
        expect(page.locator("#clusters .members")).to_have_text("2 samples in 3 rows, with copies")
        row(page, "copy").click()
        expect(page.locator("#detail")).to_contain_text("Most similar samples")
        assert "secret" not in page.inner_text("body")
        facts = page.locator("#detail .facts").first.locator("tr")
        before = facts.all_text_contents()

        button.click()
        expect(cells(page, 2)).to_have_text(["archive", "known", "known", "container", "known", "known"])
        assert facts.all_text_contents() == before[:-1]  # but for its cluster
        assert row(page, "b.eml").locator(".holds").inner_text() == "holds elm"
        assert "secret" not in Model.load(model).references.ids
        page.get_by_role("button", name="Read its file again").click()
        expect(page.locator("#detail")).to_contain_text("Evidence for elm")
        assert page.inner_text("#detail .name") == "b.eml!copy"
        row(page, "birch").click()
        assert "Evidence for birch" in page.inner_text("#detail")
        expect(cells(other, 2)).to_have_text(["known"])

        page.click("[data-view=collection]")
        preview(page, "ginkgo-0.elf64", "ginkgo").click()
        expect(cells(page, 2)).to_have_text(["known"] * 4)
        expect(page.locator("#clusters article")).to_have_count(0)
        page.reload()
        page.click("[data-view=collection]")
        page.get_by_role("button", name="Undo naming ginkgo").dblclick()
        expect(cells(page, 2)).to_have_text(["unknown"] * 4)
    assert set(library.load(model).classes_) - {"alder", "birch", "cedar", "dogwood"} == {"elm"}
    assert collection.read_bytes() == stored


def test_two_browsers_that_name_undo_and_drop_at_once_end_as_each_was_shown(model, opened, tmp_path):
    file = tmp_path / "c.db"
    with serving(model, "--edit", "--collection", file) as client:
        first, second = opened(client), opened(client)
        drop(first, releases("elm") | releases("fir", [2]))
        drop(second, releases("fir") | releases("ginkgo"))
        expect(second.locator("#clusters .earlier:visible")).to_have_text("1 earlier")
        elm, fir = preview(first, "elm0", "elm"), preview(second, "fir0", "fir")
        elm.click()
        expect(first.locator(".undo")).to_have_count(1)
        fir.click()
        expect(second.locator("#clusters")).to_contain_text("changed since the preview")
        preview(second, "fir0", "fir").click()
        expect(second.locator(".undo")).to_have_text("Undo naming fir")

        ginkgo = preview(second, "ginkgo0", "ginkgo")
        drop(second, releases("elm", [2]))
        ginkgo.click()
        first.dblclick(".undo")
        drop(first, releases("ginkgo", [2]))
        expect(first.locator("#namings")).to_contain_text("Undone")
        expect(second.locator("#clusters .error").or_(second.locator(".undo").nth(1))).to_be_visible()
        named = {text.removeprefix("Undo naming ") for text in second.locator(".undo").all_inner_texts()}
        assert set(library.load(model).classes_) - {"alder", "birch", "cedar", "dogwood"} == named >= {"fir"}
        for page, count in ((first, 4), (second, 5), (first, None)):
            if count is None:
                page.click("[data-view=collection]")
            expect(cells(page, 1)).to_have_count(count or 9)
            expect(cells(page, 2)).to_have_text(["known" if n[:-1] in named else "unknown" for n in column(page, 1)])

        second.click("#clusters .earlier:visible")
        expect(cells(second, 1)).to_have_count(3)
        assert sorted(column(second, 1)) == ["elm0", "elm1", "elm2"]
        assert records("rescan", model, "--collection", file) == []

        locked = {"locked.7z": seven_zip(releases("birch", [3]), "-psesame", "-mhe=on")}
        drop(first, locked)
        expect(first.locator("#counts .error b")).to_have_text("1")
        first.fill("#password", "sesame")
        drop(first, locked)
        expect(first.locator("#queue-state")).to_have_text("5 of 5 files read")
        assert first.inner_text("#counts .error b") == "0"
        assert "error" not in client.get("/page/samples").json()["counts"]

        receipt = second.evaluate("JSON.parse(sessionStorage['kinsift namings'])[0].receipt")
        with ThreadPoolExecutor(2) as pool:
            replies = pool.map(lambda _: client.post("/page/undo", json={"receipt": receipt}).status_code, range(2))
            assert sorted(replies) == [200, 409]
