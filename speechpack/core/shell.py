"""Text for the commands that messages suggest."""

import shlex


def quoted(path: str) -> str:
    """A path as it would be typed in a command that we suggest."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
