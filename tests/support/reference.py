"""The command reference, from the commands' own help. `make docs` writes it."""

import click

from filemend._cli.fatcat_import import fatcat_import
from filemend._cli.main import filemend


def commands():
    """The context of every command, each group before its members."""

    def walk(command, name, parent):
        context = click.Context(command, parent, name, terminal_width=100, max_content_width=100)
        yield context
        if isinstance(command, click.Group):
            for member in command.list_commands(context):
                yield from walk(command.get_command(context, member), member, context)

    yield from walk(filemend, "filemend", None)
    yield from walk(fatcat_import, "fatcat_import.py", None)


def reference():
    sections = (f"## {one.command_path}\n\n```text\n{one.get_help()}\n```\n" for one in commands())
    return "\n".join(["# Commands\n\nThis page is generated from `--help`.\n", *sections])


if __name__ == "__main__":
    print(reference(), end="")
