"""Headless Chromium that can reach nothing but one address on loopback."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.patience import PATIENCE_SECONDS

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def chromium():
    found = next(filter(None, map(shutil.which, _NAMES)), None)
    if found is None:
        pytest.fail("This test needs Chromium on the PATH: `apt-get install chromium`.")
    return found


@contextmanager
def page_at(executable, address):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_FLAGS)
        try:
            context = browser.new_context(
                base_url=address, viewport={"width": 1600, "height": 1000}, service_workers="block"
            )
            context.route(lambda url: not url.startswith(f"{address}/"), lambda r: r.abort())
            context.set_default_timeout(PATIENCE_SECONDS * 1000)
            yield context.new_page()
        finally:
            browser.close()
