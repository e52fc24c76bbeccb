"""What the tests of the report and of the workbench both ask of the page."""

import re

import pytest
from running import chromium

NARROW = {"viewport": {"width": 390, "height": 800}}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def cells(page, number):
    """Without the notes under a name."""
    return page.locator(f"#samples tbody td:nth-child({number}){' .name' * (number == 1)}")


def column(page, number):
    return cells(page, number).all_text_contents()


def row(page, name):
    return page.locator("#samples tbody tr", has=page.locator(".name", has_text=re.compile(f"{re.escape(name)}$")))


def drop(page, files):
    chosen = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    page.set_input_files("#file", chosen)


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def is_on_screen(page, selector):
    box, screen = page.locator(selector).first.bounding_box(), page.viewport_size
    return box["y"] >= 0 and box["y"] + box["height"] <= screen["height"]


def focused(page):
    return page.evaluate("document.activeElement.textContent")


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")
