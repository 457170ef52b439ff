"""The `cdc-assets` command. A command imports what it needs only when it runs."""

import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import NoReturn

from cdc_assets.cli.json_lines import emit, is_json, json_stderr
from cdc_assets.cli.signals import exit_soon
from cdc_assets.model.errors import CdcError, ConfigError
from cdc_assets.model.secrets import redact


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exits with 0 when done, 1 when the work failed, and 2 on wrong usage or configuration."""
    # Arrow's allocator reads this as it loads. It would keep what each thread has freed.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "0")
    words = sys.argv[1:] if arguments is None else arguments
    # Looked for by hand, so that wrong usage is reported as JSON too.
    as_json = "--log-format=json" in words or ("--log-format", "json") in pairwise(words)
    try:
        with json_stderr() if as_json else nullcontext():
            _run(arguments)
    except SystemExit as ended:
        if arguments is None and isinstance(ended.code, int):
            exit_soon(ended.code)
        raise
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)


def _run(arguments: Sequence[str] | None) -> None:
    from cdc_assets.cli.app import app
    from cdc_assets.cli.terminal import note, problem_text, text

    try:
        app(args=arguments, prog_name="cdc-assets")
    except CdcError as error:
        problem = error.problem
        if is_json():
            emit("ERROR", __name__, problem.message, code=problem.code, remedy=problem.remedy)
        else:
            note(problem_text(problem))
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    except Exception:
        note(text(redact(traceback.format_exc().rstrip()), "red", lines=True))
        sys.exit(1)
