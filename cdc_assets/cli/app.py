"""The commands' names, options and help."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from cdc_assets.cli.logs import logging_to_stderr

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME", help="Replicators. Default: all.", show_default=False),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Default: $CDC_CONFIG, then ./cdc.yaml."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show debug logs and Spark's.")]
Port = Annotated[int | None, typer.Option(min=1, max=65535, help="The port of Dagster's UI.")]


def _exit_with(command: Callable[[], int], verbose: bool) -> NoReturn:
    with logging_to_stderr(verbose):
        raise typer.Exit(command())


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"cdc-assets {version('cdc-assets')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Exact, fresh copies of live databases in Delta Lake.

    Try `demo` first. For a database of your own: `init`, then `sync` or `up`.
    """


@app.command("demo")
def _demo(
    once: Annotated[bool, typer.Option("--once", help="No UI: write, sync, verify, exit.")] = False,
    port: Port = None,
    verbose: Verbose = False,
) -> None:
    """Replicate a throwaway PostgreSQL with a live shop."""
    from cdc_assets.cli.demo import demo

    _exit_with(lambda: demo(once, port, verbose), verbose)


@app.command("init")
def _init(
    source_url: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE_URL",
            help="postgresql://USER@HOST:PORT/DATABASE, or the same with mysql:// or mariadb://",
        ),
    ],
    target_url: Annotated[
        str, typer.Argument(metavar="TARGET_URL", help="The folder for the replicas.")
    ],
    name: Annotated[
        str | None, typer.Option(help="The replicator's name. Default: the database's.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Write cdc.yaml and Dagster's files, then assess."""
    from cdc_assets.cli.init import init

    _exit_with(lambda: init(source_url, target_url, name, config, as_json), verbose)


@app.command("assess")
def _assess(
    names: Names = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Check settings, grants and tables, changing nothing."""
    from cdc_assets.cli.assess import assess

    _exit_with(lambda: assess(config, names, as_json), verbose)


@app.command("sync")
def _sync(
    names: Names = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep going until stopped.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Catch up with the source, first copies included, then exit."""
    from cdc_assets.cli.sync import sync

    _exit_with(lambda: sync(config, names, follow, as_json, verbose), verbose)


@app.command("up")
def _up(
    port: Port = None,
    host: Annotated[str, typer.Option(help="The address that the UI listens on.")] = "127.0.0.1",
    config: ConfigFile = None,
    verbose: Verbose = False,
) -> None:
    """Run Dagster's UI and daemon, with the sensors on."""
    from cdc_assets.cli.up import up
    from cdc_assets.model.config_file import config_path

    _exit_with(lambda: up(config_path(config), port, host, verbose), verbose)


@app.command("status")
def _status(
    names: Names = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if anything is failing.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Show state, lag, throughput and errors."""
    from cdc_assets.cli.status import status

    _exit_with(lambda: status(config, names, check, as_json), verbose)


@app.command("verify")
def _verify(
    names: Names = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Compare the replicas with the source while writes go on."""
    from cdc_assets.cli.verify import verify

    _exit_with(lambda: verify(config, names, as_json, verbose), verbose)
