"""A browser, for the tests of pages and reports."""

import shutil
import warnings

import pytest
from playwright.sync_api import sync_playwright

import pgm_discrim as pgd


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        warnings.warn("The exported page was not tested: install chromium.", stacklevel=1)
        pytest.skip("The page's tests need chromium.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Exports and opens a page, which must raise no error and ask for nothing else."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))

    def show(model, fragment="", **options):
        pgd.export(model, path := tmp_path / "page.html", **options)
        page.goto(f"{path.as_uri()}#{fragment}")
        return page

    yield show
    assert "NaN" not in page.inner_text("body")
    page.close()
    assert not faults
