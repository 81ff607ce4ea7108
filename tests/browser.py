"""Debian's headless Chromium, with no network."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        program = shutil.which("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser.new_context(offline=True, viewport={"width": 1280, "height": 900})


def opened(browser, path, link=""):
    """The page, with its charts drawn, and a list that gathers its errors, dialogs and requests for anything else."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.partition("#")[0] != path.as_uri() and trouble.append(request.url))
    page.goto(path.as_uri() + link)
    page.wait_for_selector("#result .main-svg, #all, #cells thead", state="attached")
    return page, trouble
