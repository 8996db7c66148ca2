"""The commands that administer a catalog: `init`, `verify`, `copy` and `editor`."""

from datetime import UTC, datetime
from typing import Any

import click

from filemend._cli.options import catalog_option, json_option, opened_catalog
from filemend._cli.terminal import ExitStatus, echo, echo_json, echo_notice, echo_table
from filemend._model.history import Editor
from filemend._model.messages import Notice, counted
from filemend._query.quantities import parse_moment


@click.command("init")
@catalog_option
def init_command() -> None:
    """Create an empty catalog, or upgrade one that an earlier release made.

    \b
    Example:
      filemend init --catalog papers.db
    """
    with opened_catalog(create=True) as catalog:
        status = catalog.status()
    click.echo(f"The catalog is ready, with {counted(status.files, 'file')}.", err=True)


@click.command("verify")
@json_option
@catalog_option
def verify_command(as_json: bool) -> int:
    """Check the catalog's own invariants. The exit status is 1 if one is broken.

    \b
    Example:
      filemend verify
    """
    with opened_catalog() as catalog:
        faults = catalog.verify()
    if as_json:
        echo_json({"ok": not faults, "faults": faults})
    else:
        for line in faults or ["The catalog is sound."]:
            echo(line)
    return ExitStatus.FAILED if faults else ExitStatus.DONE


@click.command("copy")
@click.argument("destination", metavar="DEST", type=click.Path())
@catalog_option
def copy_command(destination: str) -> None:
    """Make a whole, consistent copy, while the catalog is in use.

    DEST is a new SQLite file, or the postgresql:// URL of an empty database. A copy that is
    interrupted leaves nothing at DEST: run it again. The catalog of an earlier release keeps its
    format, and the copy has that format too.

    \b
    Example:
      filemend copy backup.db
      filemend copy postgresql://localhost/catalog
    """
    with opened_catalog() as catalog:
        catalog.copy(destination)
    echo_notice(Notice(message=f"Copied the catalog to {destination}."))


@click.group("editor")
@catalog_option
def editor_command() -> None:
    """Manage the people and bots that edit.

    \b
    Example:
      filemend editor add backfill-bot --bot --admin
      filemend editor token backfill-bot
    """


@editor_command.command("add")
@click.argument("name")
@click.option("--bot", is_flag=True, help="The editor is a program.")
@click.option("--admin", is_flag=True, help="It may accept editgroups, and edit anyone's.")
@click.option("--id", "ident", metavar="IDENT", help="Keep the ident that it has in Fatcat.")
@json_option
@catalog_option
def add_command(name: str, bot: bool, admin: bool, ident: str | None, as_json: bool) -> None:
    """Add an editor.

    \b
    Example:
      filemend editor add backfill-bot --bot --admin
    """
    with opened_catalog() as catalog:
        editor = catalog.add_editor(name, bot=bot, admin=admin, ident=ident)
    if as_json:
        echo_json(_editor_json(editor))
    else:
        echo(f"Added {editor.name}, with the ident {editor.ident}.")


@editor_command.command("set")
@click.argument("name")
@click.option("--bot/--no-bot", default=None, help="Whether the editor is a program.")
@click.option("--admin/--no-admin", default=None, help="Whether it is an admin.")
@catalog_option
def set_command(name: str, bot: bool | None, admin: bool | None) -> None:
    """Change an editor's roles.

    \b
    Example:
      filemend editor set backfill-bot --bot --no-admin
    """
    if bot is None and admin is None:
        raise click.UsageError("Give --bot, --no-bot, --admin or --no-admin.")
    with opened_catalog() as catalog:
        _echo_editors([catalog.set_editor(name, bot=bot, admin=admin)])


def _expiry(ctx: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    moment = parse_moment(text, ahead=True)
    if moment is None:
        raise click.BadParameter("give a span such as 90d, 12h, 30m or 45s, or a date.")
    if moment <= datetime.now(UTC):
        raise click.BadParameter("that time has passed.")
    return moment


@editor_command.command("token")
@click.argument("name")
@click.option(
    "--expires",
    metavar="WHEN",
    callback=_expiry,
    help="A span such as 90d or 12h, or an ISO 8601 date or time (in UTC). Default: never.",
)
@catalog_option
def token_command(name: str, expires: datetime | None) -> None:
    """Print a new token, for the API and the site. It cannot be shown again.

    \b
    Example:
      export FATCAT_API_AUTH_TOKEN=$(filemend editor token backfill-bot --expires 90d)
    """
    with opened_catalog() as catalog:
        echo(catalog.issue_token(name, expires=expires))


@editor_command.command("revoke")
@click.argument("name")
@catalog_option
def revoke_command(name: str) -> None:
    """End all of an editor's tokens, at once.

    \b
    Example:
      filemend editor revoke backfill-bot
    """
    with opened_catalog() as catalog:
        revoked = catalog.revoke_tokens(name)
    echo(f"Revoked {counted(revoked, 'token')} of {name}.")


@editor_command.command("list")
@json_option
@catalog_option
def list_command(as_json: bool) -> None:
    """List the editors.

    \b
    Example:
      filemend editor list
    """
    with opened_catalog() as catalog:
        editors = catalog.editors()
    if as_json:
        echo_json(list(map(_editor_json, editors)))
    else:
        _echo_editors(editors)


def _echo_editors(editors: list[Editor]) -> None:
    rows = [
        (one.name, one.ident, "bot" if one.is_bot else "person", "admin" if one.is_admin else "")
        for one in editors
    ]
    echo_table([("name", "ident", "kind", "role"), *rows])


def _editor_json(editor: Editor) -> dict[str, Any]:
    return {
        "name": editor.name,
        "ident": editor.ident,
        "is_bot": editor.is_bot,
        "is_admin": editor.is_admin,
    }
