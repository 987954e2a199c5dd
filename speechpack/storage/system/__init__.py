"""All that differs between Windows and the other systems. ``posix`` describes each function."""

import sys

if sys.platform == "win32":
    from speechpack.storage.system.windows import *  # noqa: F403
else:
    from speechpack.storage.system.posix import *  # noqa: F403
