"""Spells an option in a message as the caller writes it: a flag in a command, and an argument in Python.

Use it for errors only. Text that a bundle stores, such as a ledger entry, must not depend on the caller.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_QUOTE: ContextVar[Callable[[str], str] | None] = ContextVar("quote", default=None)
_IRREGULAR_FLAGS = {"overrides": "--set"}


@contextmanager
def command_line(quote: Callable[[str], str]) -> Iterator[None]:
    """Within this block, options are spelled as flags, with their values quoted for the shell."""
    token = _QUOTE.set(quote)
    try:
        yield
    finally:
        _QUOTE.reset(token)


def option(argument: str, value: bool | int | str | list[str] | None = None) -> str:
    """Spell the option that has this name in Python, with a value if one is given. A list repeats the flag.

    >>> option("label_offset"), option("force", True), option("overrides", ["inputs=mel"])
    ('label_offset', 'force=True', "overrides=['inputs=mel']")
    >>> with command_line(str):
    ...     option("label_offset"), option("force", True), option("overrides", ["inputs=mel"])
    ('--label-offset', '--force', '--set inputs=mel')
    """
    if (quote := _QUOTE.get()) is None:
        return argument if value is None else f"{argument}={value!r}"
    flag = _IRREGULAR_FLAGS.get(argument, "--" + argument.replace("_", "-"))
    if value is None or value is True:
        return flag
    values = value if isinstance(value, list) else [str(value)]
    return " ".join(f"{flag} {quote(text)}" for text in values)
