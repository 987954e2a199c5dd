"""The base classes and key types of recipe settings. docs/recipe-keys.md is generated from their descriptions."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin

from msgspec import Meta, Struct


def described(description: str, **limits: Any) -> Meta:
    return Meta(description=description, **limits)


Count: TypeAlias = Annotated[int, Meta(ge=0)]
Positive: TypeAlias = Annotated[float, Meta(gt=0)]
FolderName: TypeAlias = Annotated[
    str | None, described("Take the files from the folder of this name (`--folder NAME=DIR`), matched by id.")
]
Symbols: TypeAlias = Annotated[
    list[str] | None, described("The symbol table, in order of id. By default it is built from the corpus.")
]
VocabularyFile: TypeAlias = Annotated[
    str | None,
    described(
        "Read `symbols` from a bundle, a JSON list, or a text file with one per line. For subwords, a sentencepiece "
        "model or a Hugging Face `tokenizer.json`."
    ),
]
FloatType: TypeAlias = Annotated[Literal["float32", "float16"], described("The stored type.")]
AlignedTo: TypeAlias = Annotated[
    str | None, described("Pad with zeros, or cut, to the frames of this spectral stream times its hop.")
]

Conflicts: TypeAlias = Iterator[tuple[str, str]]
"""Each key whose value cannot work with the others, and why."""


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One section of a recipe."""


class StreamSettings(Settings, frozen=True, kw_only=True, tag_field="kind", tag=str.lower):
    """The settings of one stream. The name of a subclass, in lower case, is its kind."""


class AudioStreamSettings(StreamSettings, frozen=True, kw_only=True):
    """The settings of a stream that is made from audio."""


def alternatives(annotation: Any) -> Iterator[Any]:
    """The members of a union, without their metadata."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from alternatives(get_args(annotation)[0])
    elif origin in (None, Literal, list, tuple, dict):
        yield annotation
    else:
        for member in get_args(annotation):
            yield from alternatives(member)


def section_in(annotation: Any) -> type[Settings] | None:
    """The settings that a key of this type may hold, if any."""
    options = alternatives(annotation)
    return next((option for option in options if isinstance(option, type) and issubclass(option, Settings)), None)
