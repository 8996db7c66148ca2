"""The `filemend` command: it finds a subcommand, runs it, and turns errors into exit statuses."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from filemend._cli.options import connections_option, contact_option
from filemend._cli.terminal import ExitStatus, abandon_output, for_named_catalog, prepare_streams
from filemend._model.credentials import without_credentials
from filemend._model.errors import FilemendError, UsageError
from filemend._model.idents import without_tokens
from filemend._model.program import NAME, NO_BLAS_THREADS, OBJECTS_BETWEEN_COLLECTIONS, VERSION

# By task: each command's module, and its line in the help. The command is `NAME_command` there, and
# the module is imported only when the command is used.
_TASKS = {
    "Catalog files": {
        "load": ("edit_commands", "Add the files of a folder, a bucket or a listing."),
        "scan": ("scan_command", "Print sizes, digests and types, without a catalog."),
    },
    "Complete and correct the catalog": {
        "import": ("edit_commands", "Fill gaps and correct types from a listing."),
        "backfill": ("edit_commands", "Fill gaps and correct types from the bytes."),
        "clean": ("edit_commands", "Tidy URLs, merge duplicates, or restore types."),
        "set": ("edit_commands", "Set fields on the files that you select."),
        "push": ("edit_commands", "Write corrections back to a bucket or to bags."),
    },
    "Keep the files safe": {
        "audit": ("audit_commands", "Check the files against the catalog."),
        "audits": ("audit_commands", "List past audits, or print one."),
        "repair": ("repair_command", "Restore damaged and lost files from another copy."),
        "replicate": ("replicate_command", "Make or update a verified mirror of a volume."),
        "volumes": ("volume_commands", "List the loaded folders and buckets."),
        "volume": ("volume_commands", "Rename, shelve, move or retire one of them."),
    },
    "Look things up": {
        "status": ("query_commands", "Count the files, and say whether all is well."),
        "report": ("report_command", "Sum up formats, copies and checks."),
        "get": ("query_commands", "Print one file and its locations."),
        "history": ("query_commands", "Print a file's edits, checks and repairs."),
        "export": ("query_commands", "Write out files, locations or corrections."),
        "serve": ("serve_command", "Serve the web site and the API."),
    },
    "Review and undo jobs": {
        "jobs": ("job_commands", "List the jobs. Every change is one."),
        "show": ("job_commands", "Print a job's edits and rejects."),
        "resume": ("job_commands", "Finish a job that was interrupted."),
        "undo": ("job_commands", "Reverse a job."),
        "accept": ("job_commands", "Apply a job that waits for review."),
        "reject": ("job_commands", "Close such a job without applying it."),
        "drop": ("job_commands", "Take some edits out of such a job."),
    },
    "Look after the catalog": {
        "init": ("admin_commands", "Create an empty catalog, or upgrade one."),
        "verify": ("admin_commands", "Check the catalog itself for damage."),
        "copy": ("admin_commands", "Back up the catalog, or move it to PostgreSQL."),
        "editor": ("admin_commands", "Manage the people and bots that edit."),
    },
}
_MODULES = {name: module for task in _TASKS.values() for name, (module, _) in task.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a mistyped name, click suggests the nearest of those that have been added.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            module = import_module(f"filemend._cli.{_MODULES[name]}")
            self.add_command(getattr(module, f"{name}_command"))
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for task, commands in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), line) for name, (_, line) in commands.items()]
                )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except FilemendError as error:
            error.args = (for_named_catalog(str(error)),)
            raise


def _show_version(ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        from filemend._sources.hashing import implementation

        click.echo(f"{NAME}, version {VERSION}\nhasher: {implementation().description}")
        ctx.exit()


@click.group(NAME, cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--catalog",
    metavar="PATH|URL",
    shell_complete=click.Path().shell_complete,
    help="The catalog, for whichever command follows.",
)
@contact_option
@connections_option
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
@click.pass_context
def filemend(ctx: click.Context, catalog: str | None) -> None:
    """Keep a catalog of files with its history, check it against their bytes, and repair copies.

    \b
    Four commands take files in, and only `load` creates any in the catalog:
      load      reads a folder, a bucket or a listing, and adds its files
      import    reads a listing, and completes files that the catalog has
      backfill  reads the bytes, and completes files that the catalog has
      scan      reads the bytes, and only prints a listing, for load or import

    \b
    Example:
      filemend load papers/
      filemend audit
    """
    ctx.obj = catalog


def run(command: click.Command, name: str) -> NoReturn:
    """Runs a command, whose return value, if any, is the exit status."""
    if sys.getfilesystemencoding() != "utf-8" and os.environ.get("PYTHONUTF8") != "1":
        # A catalog's paths must not depend on the locale of whoever opens it.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONUTF8": "1"})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under `nohup`.
        signal.signal(signal.SIGHUP, _hang_up)
    for variable, value in NO_BLAS_THREADS.items():
        os.environ.setdefault(variable, value)
    prepare_streams()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        status = command.main(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = ExitStatus.INTERRUPTED
    except BrokenPipeError:
        abandon_output()
        status = ExitStatus.FAILED
    except (FilemendError, OSError, MemoryError) as error:
        abandon_output()
        click.echo(f"Error: {_in_words(error)}", err=True)
        status = ExitStatus.WRONG_USAGE if isinstance(error, UsageError) else ExitStatus.FAILED
    # Spares the exit a search of every module for garbage, a fifth of a short command's time.
    gc.freeze()
    sys.exit(status or ExitStatus.DONE)


def _hang_up(*_: object) -> None:
    """Stops as on SIGTERM, once, though both the shell and the terminal send the signal."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for descriptor in 1, 2:
        try:
            os.write(descriptor, b"")
        except OSError:
            # The terminal is gone, and a message must not fail while the job is being stopped.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    signal.raise_signal(signal.SIGTERM)


def _in_words(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "The memory is full. Free some or raise its limit, and run again or resume the job."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return without_tokens(without_credentials(str(error)))


def main() -> NoReturn:
    run(filemend, NAME)
