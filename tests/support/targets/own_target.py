"""A user's own target, as `./dev test --target URL` names it."""

import os
from urllib.parse import urlsplit

import pytest

from tests.support.targets import SCHEMES


def own_target():
    """Its kit's name and its URL, or None."""
    if not (url := os.environ.get("CDC_TEST_TARGET")):
        return None
    for name, schemes in SCHEMES.items():
        if urlsplit(url).scheme in schemes:
            return name, url
    known = ", ".join(f"{schemes[0]}://" for schemes in SCHEMES.values())
    pytest.exit(f"--target takes a URL that begins with one of {known}", 2)
