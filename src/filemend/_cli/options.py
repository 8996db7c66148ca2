"""Options that many commands share.

An option is named as the argument of the `Catalog` method is, so a command can pass it on as it is.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from filemend._cli.terminal import watching
from filemend._http.policy import CONNECTIONS_VARIABLE, CONTACT_VARIABLE, REQUEST_KINDS
from filemend._model.digests import ALGORITHMS, OPTIONAL_ALGORITHMS
from filemend._model.job import JobOptions
from filemend._model.messages import Watcher

if TYPE_CHECKING:
    from filemend._catalog.catalog import Catalog

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

DEFAULT_CATALOG = "catalog.db"


def stacked(*decorators: Decorator) -> Decorator:
    """One decorator of several, whose options appear in the order given."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _environment_option(name: str, variable: str, metavar: str, help: str) -> Decorator:
    """Sets an environment variable, which is where the HTTP clients look."""

    def store(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            os.environ[variable] = value

    return click.option(name, metavar=metavar, expose_value=False, callback=store, help=help)


contact_option = _environment_option(
    "--contact",
    CONTACT_VARIABLE,
    "TEXT",
    f"Your e-mail address or URL, for the User-Agent of requests. Default: ${CONTACT_VARIABLE}.",
)
connections_option = _environment_option(
    "--connections",
    CONNECTIONS_VARIABLE,
    "N",
    f"At most N connections to a Fatcat API. Default: ${CONNECTIONS_VARIABLE}, else 50.",
)


def _remember_catalog(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.find_root().obj = value


catalog_option = click.option(
    "--catalog",
    metavar="PATH|URL",
    expose_value=False,
    shell_complete=click.Path().shell_complete,
    callback=_remember_catalog,
    help=f"The catalog. Default: $FILEMEND_CATALOG, else {DEFAULT_CATALOG}.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
where_option = click.option(
    "--where",
    multiple=True,
    metavar="CONDITION",
    help="Only files that meet it: FIELD=VALUE, FIELD!=VALUE, missing:FIELD, size=MIN..MAX, "
    "url~TEXT, path~TEXT, name=GLOB, volume=NAME, result=corrupt, checked<30d, job=N, "
    "keys:FILE or not:CONDITION. May be repeated.",
)
exclude_option = click.option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Leave out the files and folders with such a name, or such a path within the source. "
    "May be repeated.",
)
value_options = stacked(
    click.option(
        "--digest",
        "digests",
        multiple=True,
        type=click.Choice(sorted(ALGORITHMS)),
        metavar="NAME",
        help=f"Compute this digest too: {', '.join(OPTIONAL_ALGORITHMS)}.",
    ),
    click.option("--pronom", is_flag=True, help="Identify the formats of local files in PRONOM."),
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Read on the workers of this Dask scheduler."
)
source_options = stacked(
    exclude_option,
    click.option("--as-files", is_flag=True, help="Read web archives as plain files."),
    scheduler_option,
)
truncated_option = click.option(
    "--mark-truncated", is_flag=True, help="Set content_scope=truncated on files that end early."
)
policy_options = stacked(
    click.option("--keep-mimetype", is_flag=True, help="Never replace a stored type."),
    click.option(
        "--replace-disputed",
        is_flag=True,
        help="Also replace a type that the bytes neither agree with nor refute.",
    ),
    truncated_option,
    click.option("--keep-urls", is_flag=True, help="Leave the URLs of changed files as they are."),
)


def _parse_rates(
    ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, float]:
    rates: dict[str, float] = {}
    for value in values:
        kind, _, number = value.rpartition("=")
        try:
            rates |= dict.fromkeys([kind] if kind else REQUEST_KINDS, float(number))
        except ValueError:
            raise click.BadParameter(f"{value!r} is not like 20 or cdx=0.5.") from None
    return rates


request_options = stacked(
    click.option(
        "--request-rate",
        "request_rates",
        multiple=True,
        callback=_parse_rates,
        metavar="[KIND=]N",
        help="Requests a second to one host: of all kinds, or of replay, cdx, live or source. "
        "Default: replay=8, cdx=0.4, live=1, and no limit for a source. May be repeated.",
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="How long a server may stay silent. Default: 60.",
    ),
    contact_option,
)


def catalog_location() -> str:
    named: str | None = click.get_current_context().find_root().obj
    return named if named is not None else os.environ.get("FILEMEND_CATALOG") or DEFAULT_CATALOG


@contextmanager
def opened_catalog(*, create: bool = False, watcher: Watcher | None = None) -> Iterator["Catalog"]:
    """The catalog that the command line names, reporting to standard error or to the watcher."""
    from filemend._catalog.catalog import Catalog, dry_run_of

    is_dry_run = click.get_current_context().params.get("dry_run")
    with (
        nullcontext(watcher) if watcher else watching() as watch,
        Catalog(catalog_location(), create=create, watch=watch) as catalog,
        dry_run_of(catalog) if is_dry_run else nullcontext(),
    ):
        yield catalog


def whole_job_options(command: Command) -> Command:
    """For a job that refuses --limit and --submit. It says why, so they are only hidden."""
    return job_options(command, is_whole=True)


def job_options(command: Command, *, is_whole: bool = False) -> Command:
    """Gives a command `options`, a JobOptions, and `as_json`; and lets it name a catalog."""

    @stacked(
        click.option("--description", metavar="TEXT", help="What the job's editgroups say."),
        click.option(
            "--editor",
            metavar="NAME",
            envvar="FILEMEND_EDITOR",
            help="Who edits. Default: $FILEMEND_EDITOR, the token's editor, or the system user.",
        ),
        click.option("--dry-run", is_flag=True, help="Change nothing, and forecast the real run."),
        click.option(
            "--limit",
            type=int,
            metavar="N",
            hidden=is_whole,
            help="Only the first N rows, or the next N files not yet tried.",
        ),
        click.option("--submit", is_flag=True, hidden=is_whole, help="Leave the edits for review."),
        click.option(
            "--batch-size", default=100, metavar="N", help="Edits per editgroup. Default: 100."
        ),
        click.option("--rate", type=float, metavar="N", help="At most N rows a second."),
        click.option(
            "--rejects", type=click.Path(), help="Write the rows not applied to this file."
        ),
        click.option("--work-dir", type=click.Path(), help="Keep the job's spool in this folder."),
        json_option,
        catalog_option,
    )
    @wraps(command)
    def with_options(**arguments: Any) -> Any:
        chosen = {name: arguments.pop(name) for name in JobOptions.__struct_fields__}
        return command(options=JobOptions(**chosen), **arguments)

    return with_options
