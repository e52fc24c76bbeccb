"""Finding one's way in the report on a feed of mail, archives and droppers."""

import shutil

import pytest
from compiled import program
from input_files import zipped
from pages import NARROW, browser, clipboard, column, fits_its_width, focused, is_on_screen, row  # noqa: F401
from running import kinsift, page_in
from wrapped_files import holding, mail

from kinsift.analysis.collection.browsing import Asked, Browser
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.model.model import Model

HEBREW = "חשבונית"
HIDING = "photo\u202egpj.txt"
NOTES = [
    "Résumé",
    "STRAẞE",
    "ΟΔΌΣ",
    "İzmir",
    "Łódź",
    "Ёлка",
    "error",
    HIDING,
    f"{HEBREW} 7",
    "file10",
    "File9",
    "file2",
]
SEARCHES = {
    "resume": "Résumé",
    "re\u0301sume\u0301": "Résumé",
    "strasse": "STRAẞE",
    "οδος": "ΟΔΌΣ",
    "izmir": "İzmir",
    "lodz": "Łódź",
    "елка": "Ёлка",
    "ｆｉｌｅ９": "File9",  # noqa: RUF001
}


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("navigation")
    shutil.copy(world / "model", folder)
    birch, elm = program("birch", 3, "pe64").read_bytes(), [program("elm", number).read_bytes() for number in range(3)]
    files = {
        "a.eml": mail({"docs.zip": zipped({"a.exe": birch, "cut.exe": b"MZ"})}),
        "b! now.zip": zipped({"inner.zip": zipped({f"elm{number}": elm[number % 2] for number in range(8)})}),
        "c.exe": holding(birch),
        "earlier.exe": elm[2],
    } | {name: f"a note of plain words, number {number}".encode() for number, name in enumerate(NOTES)}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, data in files.items():
            (folder / name).write_bytes(data)
        kinsift("discover", "model", "earlier.exe")
        kinsift("report", "model", *(name for name in files if name != "earlier.exe"), "-o", "r.html")
    return folder


@pytest.fixture(scope="module")
def tab(browser):  # noqa: F811
    with page_in(browser) as page:
        yield page


@pytest.fixture
def page(tab, folder):
    tab.set_viewport_size({"width": 1280, "height": 500})
    tab.goto((folder / "r.html").as_uri())
    return tab


@pytest.fixture(scope="module")
def remembered(folder):
    return Browser(Collection(Model.load(folder / "model"), Database(folder / "model.collection.db")))


def chosen(page):
    return page.text_content("#detail .name")


def test_rows_form_a_tree_and_say_what_they_hold(page):
    assert column(page, 1)[:7] == ["a.eml", "docs.zip", "a.exe", "cut.exe", "b! now.zip", "inner.zip", "elm0"]
    indents = [row(page, name).locator(".name").bounding_box()["x"] for name in ("a.eml", "docs.zip", "a.exe")]
    assert indents[0] < indents[1] < indents[2]
    assert [row(page, name).locator(".holds").all_inner_texts() for name in ("a.eml", "c.exe", "b! now.zip")] == [
        ["holds birch"],
        ["holds birch"],
        [],
    ]
    assert "cut short" in row(page, "cut.exe").inner_text()
    assert page.inner_text("#submitted") == "Of 15 submitted files, 2 are or hold a known family."
    page.click("#fold")
    assert column(page, 1)[:3] == ["a.eml", "b! now.zip", "c.exe"]
    assert "inside: 1 known, 1 error" in row(page, "a.eml").inner_text()
    page.set_viewport_size(NARROW["viewport"])
    assert fits_its_width(page)


def test_holders_and_members_link_to_each_other_through_folds_and_filters(page):
    page.focus("#samples tbody tr")
    page.keyboard.press("ArrowLeft")
    assert "a.exe" not in column(page, 1)
    page.locator("#detail .link", has_text="a.exe").click()
    assert chosen(page) == "a.eml!docs.zip!a.exe"
    assert page.inner_text("#samples [aria-current=true] .name") == "a.exe"
    page.click("#counts .known")
    page.locator("#detail .link", has_text="a.eml").click()
    assert chosen(page) == page.inner_text("#samples [aria-current=true] .name") == "a.eml"


def test_the_collection_knows_the_same_holders_and_members(remembered):
    listed = {each.verdict.id: each for each in remembered.listing(Asked()).samples}
    names = list(listed)
    assert names[names.index("a.eml") :][:3] == ["a.eml", "a.eml!docs.zip!a.exe", "a.eml!docs.zip!cut.exe"]
    assert vars(remembered.held(listed["a.eml"])) == {"counts": {"known": 1, "error": 1}, "families": ["birch"]}
    assert [name for name, _ in remembered.holders(listed["a.eml!docs.zip!a.exe"], 9)] == ["a.eml", "c.exe"]
    assert remembered.count_submitted() == 16


def test_the_chosen_sample_outlasts_a_search_a_sort_and_a_page(page):
    page.fill("#search", "file2")
    page.fill("#search", "file2 and nothing")
    page.fill("#search", "")
    assert chosen(page) == page.inner_text("#samples [aria-current=true] .name") == "file2"
    page.click("th[data-key=score] button")
    assert chosen(page) == "file2"
    page.click("#seek")
    assert focused(page).startswith("file2")


def test_the_next_page_begins_in_the_window(page):
    page.click("#next")
    page.click("#previous")
    page.locator("#samples tbody tr").last.scroll_into_view_if_needed()
    page.click("#next")
    assert page.inner_text("#page").startswith("26 to")
    assert is_on_screen(page, "#samples tbody tr")


def test_after_back_the_search_box_and_the_table_agree(page):
    page.fill("#search", "file")
    page.goto("about:blank")
    page.go_back()
    assert len(column(page, 1)) == {"file": 3, "": 25}[page.input_value("#search")]


def test_a_card_counts_copies_and_lists_earlier_members(page):
    assert page.locator("#clusters h2 button").all_inner_texts()[1:] == [
        "2 samples in 8 rows, with copies",
        "1 earlier",
    ]
    page.click("#clusters .earlier")
    (member,) = page.locator("#clusters li").all_inner_texts()
    assert member.startswith("earlier.exe")


def test_both_searches_ignore_case_and_accents_and_find_a_file_named_as_a_verdict(page, remembered):
    expected = {words: {name} for words, name in SEARCHES.items()} | {"Error": {"error", "a.eml!docs.zip!cut.exe"}}
    for words, names in expected.items():
        page.fill("#search", words)
        assert set(column(page, 1)) == names
        assert {each.verdict.id for each in remembered.listing(Asked(words)).samples} == names


def test_both_sort_names_as_people_count(page, remembered):
    page.fill("#search", "file")
    page.click("th[data-key=id] button")
    stored = [each.verdict.id for each in remembered.listing(Asked("file", sort="id")).samples]
    assert column(page, 1) == stored == ["file2", "File9", "file10"]


def test_a_name_is_shown_spelled_out_and_copied_as_it_is(page):
    page.fill("#search", "photo")
    page.get_by_role("button", name="Copy the name").click()
    assert (chosen(page), clipboard(page)) == (r"photo\u202egpj.txt", HIDING)


def test_a_right_to_left_name_leaves_the_number_after_it_on_its_right(page):
    page.fill("#search", HEBREW)
    places = """(name) => {
      const texts = document.createTreeWalker(name, NodeFilter.SHOW_TEXT), lefts = [], range = new Range();
      while (texts.nextNode()) {
        for (let at = 0; at < texts.currentNode.length; at++) {
          range.setStart(texts.currentNode, at);
          range.setEnd(texts.currentNode, at + 1);
          lefts.push(range.getBoundingClientRect().left);
        }
      }
      return lefts;
    }"""
    for selector in ("#samples .name", "#detail .name"):
        first_letter, second_letter, *_, number = page.locator(selector).evaluate(places)
        assert second_letter < first_letter < number


def test_the_modules_leave_no_globals_and_no_other_script_may_run(page):
    outcome = page.evaluate("""async () => {
      document.body.append(Object.assign(document.createElement("script"), { textContent: "window.ran = true" }));
      const frame = document.body.appendChild(document.createElement("iframe"));
      return Object.keys(window).filter((name) => !(name in frame.contentWindow) && !/^(__|\\d)/.test(name));
    }""")
    assert outcome == []
