"""The `editor` commands."""

from typing import Any

import click

from filemend._cli.options import catalog_option, json_option, opened_catalog
from filemend._cli.showing import echo, echo_json, echo_table
from filemend._model.history import Editor


@click.group("editor")
@catalog_option
def editor_command() -> None:
    """Manage the people and bots that edit.

    \b
    Example:
      filemend editor add backfill-bot --bot --admin
      filemend editor list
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
        return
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
