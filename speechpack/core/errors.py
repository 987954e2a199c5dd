"""The errors that speechpack raises, and helpers for their messages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import islice
from numbers import Integral
from types import MappingProxyType
from typing import Any, TypeVar

# Use it for errors only. Text that a bundle stores, such as a ledger entry, must not depend on the caller.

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


T = TypeVar("T")
E = TypeVar("E", bound="SpeechpackError")


class SpeechpackError(Exception):
    """The base class of every error that speechpack raises on purpose.

    Attributes:
        report: If a run failed because too much was faulty, its counts and its ledger. Otherwise it is empty.
    """

    report: Mapping[str, Any] = MappingProxyType({})
    _remedies: Sequence[Sequence[str]] = ()
    _lines: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self._lines])


class UsageError(SpeechpackError, ValueError):
    """A wrong argument or recipe. It is a `ValueError` too, and makes a command exit with 2."""


class CorpusError(SpeechpackError):
    """A corpus or list cannot be read as a whole."""


class Unexplained(CorpusError):
    """No reading explains a corpus, so its owner must state one. ``file`` is the one that is in the way, if any."""

    def __init__(self, message: str, file: str = "") -> None:
        super().__init__(message)
        self.file = file


class DamagedFile(CorpusError):
    """A compressed file, or a member of an archive, is cut short or fails its checksum."""


class BundleError(SpeechpackError):
    """A bundle cannot be read or written."""


class NotFoundError(SpeechpackError, KeyError):
    """A bundle has no such utterance or stream."""

    __str__ = Exception.__str__


class RunFailed(SpeechpackError):
    """A run published nothing; ``report`` has its counts and its ledger."""

    def __init__(self, message: str, report: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.report = dict(report or {})


class Fault(SpeechpackError):
    """One utterance cannot be used. A run puts it in the ledger and goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


WITHOUT = "\0"
"""As the value of an option in a remedy: leave that option out."""


def with_remedies(error: E, *remedies: Sequence[str]) -> E:
    """Attach the options that would settle an error. The command line shows each as a whole command."""
    error._remedies = remedies
    return error


def with_lines(error: E, lines: Sequence[str]) -> E:
    """Attach lines that follow the message. The command line escapes each alone, so that it keeps them apart."""
    error._lines = lines
    return error


def lines_of(error: BaseException) -> list[str]:
    """The message, and the lines after it."""
    lines = error._lines if isinstance(error, SpeechpackError) else ()
    return [str(error).removesuffix("\n".join(["", *lines])), *lines]


def remedies_of(error: BaseException) -> Sequence[Sequence[str]]:
    return error._remedies if isinstance(error, SpeechpackError) else ()


def attempt(action: Callable[..., T], *arguments: object) -> T | Fault:
    """Do something for one utterance, and return its fault instead of raising it."""
    try:
        return action(*arguments)
    except Fault as fault:
        return Fault(fault.reason, fault.detail)  # without the traceback, which would keep its frames alive


def attempt_each(action: Callable[..., T], *columns: Iterable[object]) -> list[T | Fault]:
    """The same for each of some utterances, whose arguments are given as columns."""
    results: list[T | Fault] = []
    for arguments in zip(*columns, strict=True):
        try:
            results.append(action(*arguments))
        except Fault as fault:
            results.append(Fault(fault.reason, fault.detail))
    return results


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names.

    >>> some("abcd", most=2)
    'a, b, ...'
    """
    first = [str(name) for name in islice(names, most + 1)]
    return ", ".join(first if len(first) <= most else [*first[:most], "..."])


def hint(name: object, choices: Iterable[str]) -> str:
    """Name the nearest valid choice, or else list the choices.

    >>> hint("n_mel", ["n_mels", "hop"])
    "did you mean 'n_mels'?"
    """
    from difflib import get_close_matches

    known = list(islice(choices, 20_000))
    nearest = get_close_matches(str(name)[:200], known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {some(known, 25) or '(none)'}"


def choose(what: str, name: str, registry: Mapping[str, T]) -> T:
    """Look a name up, with a hint when it is wrong."""
    if name not in registry:
        raise UsageError(f"unknown {what} {name!r}; {hint(name, registry)}")
    return registry[name]


def need_extra(extra: str) -> str:
    """Say how to get an optional dependency."""
    return f"the '{extra}' extra (in a speechpack checkout: pip install \".[{extra}]\")"


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, naming its extra when it is missing."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SpeechpackError(f"{purpose} needs {need_extra(extra)}") from error


def at_least(least: int, **options: int | None) -> None:
    """Check that each option, if given, is a whole number and not too low."""
    for name, value in options.items():
        if value is not None and (not isinstance(value, Integral) or value < least):
            raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")


def several(names: str | Iterable[str]) -> list[str]:
    """One name or many, as a list."""
    return [names] if isinstance(names, str) else list(names)
