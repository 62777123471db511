"""The real command line: its commands, the `muster` commands in a piece of shell, and whether they parse."""

import contextlib
import io
import re
import shlex
from functools import cache
from pathlib import PurePath

import typer

from fleet.resolver.overrides import run_overrides, split_overrides
from fleet.shared.errors import ConfigError, UsageError
from muster.cli import app
from muster.commands.options import check_groups


def walk(command=None, path=()):
    """Each command and group, by the words that lead to it."""
    command = command or typer.main.get_command(app)
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, (*path, name))


def leaves():
    return {path: command for path, command in walk() if not hasattr(command, "commands")}


def invocations(script):
    """The arguments of each `muster` in a script. Square brackets, which mark what is optional, are dropped."""
    for line in script.replace("\\\n", " ").splitlines():
        for start in re.finditer(r"(?:^|[|;(&]|^\$|run:)\s*(?:\w+=\S+\s+)*(\S*muster)(?= |$)", line):
            if PurePath(start[1]).name == "muster":
                words = shlex.shlex(line[start.end() :].partition(')"')[0], posix=True, punctuation_chars=True)
                words.whitespace_split = True
                yield [word.strip("[]") for word in iter(lambda words=words: _argument(words), None)]


def _argument(words):
    word = words.get_token()
    return None if word is None or (word and set(word) <= set(words.punctuation_chars)) else word


def objection(arguments):
    """What the command line says against these arguments, or None. No command is run."""
    said = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said):
        try:
            _without_effects().main(list(arguments), prog_name="muster")
        except SystemExit as end:
            return said.getvalue() if end.code else None
        except UsageError as error:
            return str(error)


@cache
def _without_effects():
    program = typer.main.get_command(app)
    for _, command in walk(program):
        command.callback = None if hasattr(command, "commands") else _check_values
    # The program's own options, such as --version, act while they are parsed and need no command.
    program.invoke_without_command = True
    for option in program.params:
        option.callback = None
    return program


def _check_values(only=None, context=None, optional_schedulers=None, kubeconfig=None, **_):
    """What commands check in their first lines. A word in capitals stands for any value."""
    if only and not only.isupper():
        check_groups(only)
    if not kubeconfig and not any(each.isupper() for each in (*(context or ()), optional_schedulers or "")):
        _, mistakes = split_overrides(run_overrides(context or (), optional_schedulers))
        if mistakes:
            raise ConfigError(mistakes)
