"""Spells an option in a message as the caller writes it: a flag in a command, and an argument in Python.

Use it for errors only. Text that a bundle stores, such as a ledger entry, must not depend on the caller.
"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IN_COMMAND = ContextVar("in_command", default=False)
_IRREGULAR_FLAGS = {"overrides": "--set"}


@contextmanager
def command_line() -> Iterator[None]:
    """Within this block, options are spelled as flags."""
    token = _IN_COMMAND.set(True)
    try:
        yield
    finally:
        _IN_COMMAND.reset(token)


def option(argument: str, value: bool | int | str | list[str] | None = None) -> str:
    """Spell the option that has this name in Python, with a value if one is given. A list repeats the flag.

    >>> option("label_offset"), option("force", True), option("overrides", ["inputs=mel"])
    ('label_offset', 'force=True', "overrides=['inputs=mel']")
    >>> with command_line():
    ...     option("label_offset"), option("force", True), option("overrides", ["inputs=mel"])
    ('--label-offset', '--force', '--set inputs=mel')
    """
    if not _IN_COMMAND.get():
        return argument if value is None else f"{argument}={value!r}"
    flag = _IRREGULAR_FLAGS.get(argument, "--" + argument.replace("_", "-"))
    if value is None or value is True:
        return flag
    values = value if isinstance(value, list) else [str(value)]
    return " ".join(f"{flag} {shlex.quote(text)}" for text in values)
