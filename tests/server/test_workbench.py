"""The served page in a browser."""

import shutil
import signal
import zipfile

import pytest
import pyzipper
import yara_x
from pages import NARROW, browser, cells, clipboard, column, drop, fits_its_width, is_on_screen  # noqa: F401
from running import kinsift, page_in, records, serving

import kinsift as library

expect = pytest.importorskip("playwright.sync_api", reason="Playwright drives the browser").expect
expect.set_options(timeout=40_000)
TOKEN = "pässwörd-密"


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    """A model, and beside it a collection of the unseen families and of one awkward name."""
    folder = tmp_path_factory.mktemp("workbench")
    shutil.copy(world / "model", folder)
    awkward = shutil.copy(world / "new" / "alder" / "alder-3.pe64", folder / "in\u200bvoice.exe")
    kinsift("discover", folder / "model", world / "unseen", awkward)
    return folder


@pytest.fixture(scope="module")
def plain(folder):
    """Without --collection or --edit."""
    with serving(folder / "model", "--max-upload", "1") as client:
        yield client


@pytest.fixture
def blank(browser):  # noqa: F811
    with page_in(browser) as page:
        page.set_default_timeout(40_000)
        yield page


@pytest.fixture
def page(blank, plain):
    blank.goto(str(plain.base_url))
    return blank


def rows(page):
    return page.locator("#samples tbody tr")


def test_a_dropped_file_shows_its_verdict_and_evidence(world, page):
    make = "b => { let t = new DataTransfer(); t.items.add(new File([new Uint8Array(b)], '<i>x')); return t; }"
    content = list((world / "new" / "birch" / "birch-3.pe64").read_bytes())
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(make, content)})
    expect(page.locator("#detail")).to_contain_text("Evidence for birch")
    assert column(page, 1) == ["<i>x"]
    assert "Model model of 20" in page.inner_text("#about")


def test_a_dropped_folder_is_read_and_grouped_and_the_collection_is_not_written(world, folder, page):
    before = (folder / "model.collection.db").read_bytes()
    page.hover("#drop")  # a page takes no input before it has been painted
    session = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        dragged = {"items": [], "files": [str(world / "unseen")], "dragOperationsMask": 1}
        session.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 150, "data": dragged})
    expect(page.locator("#queue-state")).to_have_text("12 of 12 files read")
    expect(page.locator("#clusters .members")).to_have_text(["4 samples"] * 3)
    assert "unseen/elm/elm-0.elf64" in column(page, 1)
    page.locator("#clusters summary").first.click()
    page.get_by_role("button", name="Copy the rule").click()
    hits = {
        p.parent.name
        for p in world.glob("*/*/*")
        if yara_x.compile(clipboard(page)).scan(p.read_bytes()).matching_rules
    }
    assert len(hits) == 1
    assert page.locator("form.naming").count() == 0
    page.set_viewport_size(NARROW["viewport"])
    assert fits_its_width(page)
    assert (folder / "model.collection.db").read_bytes() == before


def test_a_zip_of_101_files_gets_101_verdicts(world, page, tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(101):
            archive.write(world / "new" / "birch" / "birch-3.pe64", f"{number}.exe")
    page.set_input_files("#file", tmp_path / "many.zip")
    expect(page.locator("#counts .known b")).to_have_text("101")


def test_an_archives_password_can_be_given(world, page, tmp_path):
    with pyzipper.AESZipFile(tmp_path / "locked.zip", "w", encryption=pyzipper.WZ_AES) as archive:
        archive.setpassword("sésame & co".encode())
        archive.write(world / "new" / "birch" / "birch-3.pe64", "a.exe")
    page.set_input_files("#file", tmp_path / "locked.zip")
    expect(page.locator("#queue")).to_contain_text("needs another password")
    page.fill("#password", "sésame & co")
    assert "--" not in page.inner_text("body")
    page.press("#password", "Enter")
    expect(cells(page, 2)).to_have_text(["archive", "known"])
    expect(page.locator("#queue-state")).to_have_text("1 of 1 file read")


def test_a_huge_file_is_refused_before_it_is_sent(page):
    page.set_input_files("#file", {"name": "big", "mimeType": "text/plain", "buffer": bytes((1 << 20) + 1)})
    expect(page.locator("#queue")).to_contain_text("past the upload limit")
    assert not any("explain" in url for url in page.requests)


def test_every_failure_can_be_read_and_a_message_keeps_its_path(page):
    page.route("**/page/explain*", lambda route: route.fulfill(status=409, json={"detail": "data/c.db is full"}))
    drop(page, {f"file{number}\u202e": b"x" for number in range(23)})
    expected = [f"file{number}\\u202e: Refused: data/c.db is full." for number in range(23)]
    expect(page.locator("#failures li")).to_have_text(expected)


def test_the_latest_drop_is_shown_whatever_was_searched_or_chosen(world, page):
    drop(page, {f"note{number}.txt": b"some plain words" for number in range(27)})
    expect(page.locator("#queue-state")).to_have_text("27 of 27 files read")
    page.fill("#search", "note")
    page.click("#counts .unsupported")
    page.click("#next")
    drop(page, {"latest": (world / "new" / "birch" / "birch-3.pe64").read_bytes()})
    expect(page.locator("#detail .name")).to_have_text("latest")
    assert (column(page, 1)[0], page.input_value("#search")) == ("latest", "")
    assert is_on_screen(page, "#samples [aria-current=true]")


def test_a_frozen_service_is_reported_on_screen_and_no_view_shows_the_others_list(plain, blank):
    page = blank
    page.add_init_script("const after = AbortSignal.timeout; AbortSignal.timeout = () => after.call(AbortSignal, 2500)")
    page.set_viewport_size({"width": 390, "height": 300})
    page.goto(str(plain.base_url))
    drop(page, {"dropped.txt": b"some plain words"})
    expect(rows(page)).to_have_count(1)
    plain.server.send_signal(signal.SIGSTOP)
    try:
        page.click("[data-view=collection]")
        assert (column(page, 1), page.inner_text("#detail")) == ([], "No sample is chosen.")
        page.locator("footer").scroll_into_view_if_needed()
        expect(page.locator("#trouble")).to_contain_text("busy or frozen")
        assert is_on_screen(page, "#trouble")
    finally:
        plain.server.send_signal(signal.SIGCONT)
    expect(rows(page)).to_have_count(13)
    expect(page.locator("#trouble")).to_be_hidden()


def test_the_collection_can_be_browsed_searched_and_compared(folder, page):
    page.click("[data-view=collection]")
    expect(page.locator("#page")).to_have_text("1 to 13 of 13")
    expect(page.locator("#status")).to_contain_text("1 known, 12 unknown")
    for words, count in (("known", 1), ("like no known family", 12), ("invoice", 1), ("ELM-", 4), (r"in\u200bv", 1)):
        page.fill("#search", words)
        expect(rows(page)).to_have_count(count)
    page.fill("#search", "elm-")
    page.click("th[data-key=id] button")
    expect(rows(page).first).to_contain_text("elm-0")
    rows(page).first.click()
    page.get_by_role("button", name="Compare with another sample").click()
    rows(page).nth(2).click()
    first, _, third, _ = column(page, 1)
    distances = {line["id"]: line["distance"] for line in records("similar", folder / "model", third)}
    expect(page.locator("#comparison")).to_contain_text(f"Distance {distances[first]:.3f}")
    expect(page.locator("#comparison")).to_contain_text("In both, and in no known family")
    expect(page.locator("#detail")).to_contain_text("Most similar samples")


def test_a_cluster_is_named_after_a_preview_and_that_is_undone(world, model, blank, tmp_path):
    page, file, before = blank, tmp_path / "c.db", model.read_bytes()
    (id,) = {line["cluster"] for line in records("discover", model, world / "unseen" / "elm", "--collection", file)}
    with serving(model, "--edit", "--collection", file) as client:
        page.goto(str(client.base_url))
        page.click("[data-view=collection]")
        page.click("#clusters summary")
        for family, answer in (("unknown", "cannot name a family"), ("elm", "4 samples would go from unknown to elm")):
            page.fill(".naming input", family)
            page.keyboard.press("Enter")
            expect(page.locator(".naming")).to_contain_text(answer)
        assert model.read_bytes() == before
        page.get_by_role("button", name="Enrol as elm").click()
        expect(rows(page).locator("td:nth-child(2)")).to_have_text(["known"] * 4)
        assert "elm" in library.load(model).classes_
        page.dblclick(".undo")
        expect(rows(page).locator("td:nth-child(4)")).to_have_text([id] * 4)
        assert model.read_bytes() == before

        def post(route, **body):
            return client.post(
                f"/page/{route}", params={"view": "collection"}, json={"cluster": id, "family": "elm"} | body
            )

        previewed = post("preview").json()["outcome"]
        kinsift("rename", model, "alder", "ash")
        assert "since the preview" in post("name", previewed=previewed).json()["detail"]
        receipt = post("name", previewed=post("preview").json()["outcome"]).json()["receipt"]
        kinsift("rename", model, "elm", "ulmus")
        assert "nothing was undone" in post("undo", receipt=receipt).json()["detail"]
        assert {"ash", "ulmus"} < set(library.load(model).classes_)


def test_the_token_a_damaged_model_and_a_stopped_service_are_put_in_words(world, model, blank):
    page, sample = blank, world / "new" / "birch" / "birch-3.pe64"
    with serving(model, KINSIFT_TOKEN=TOKEN) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#trouble")).to_have_text("Enter the service's token above.")
        page.fill("#token", "wrong")
        page.set_input_files("#file", sample)
        expect(page.locator("#queue")).to_contain_text("That is not the service's token")
        assert "Bearer" not in page.inner_text("body")
        page.fill("#token", TOKEN)
        page.press("#token", "Enter")
        expect(rows(page)).to_have_count(1)
        model.write_bytes(b"damaged")  # with the focus still in the token's field
        expect(page.locator("#trouble")).to_contain_text("is damaged")
        for harm, words in ((lambda: None, "is damaged"), (model.unlink, "no model at")):
            harm()
            page.set_input_files("#file", sample)
            expect(page.locator("#trouble")).to_contain_text(words)
            expect(page.locator("#trouble")).to_contain_text("Answers still come from the model of 20")
            assert words in client.server.stderr.readline()
        expect(page.locator("#queue-state")).to_have_text("3 of 3 files read")
    page.set_input_files("#file", sample)
    expect(page.locator("#queue")).to_contain_text("birch-3.pe64: The service does not answer")
