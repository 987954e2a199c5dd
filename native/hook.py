"""Puts the kernel into the wheel. If it cannot be compiled, the wheel is pure Python, and numpy does its work."""

import os
import re
import runpy
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = runpy.run_path(str(Path(self.root, "native", "build.py")))
        self._folder = tempfile.TemporaryDirectory()
        is_editable = version == "editable"
        module = (
            Path(self.root, build["MODULE"]) if is_editable else Path(self._folder.name, Path(build["MODULE"]).name)
        )
        try:
            module.unlink(missing_ok=True)  # one from older sources must not stay
            build["compile_kernel"](module)
        except build["BuildError"] as error:
            if os.environ.get("SPEECHPACK_REQUIRE_KERNEL"):
                raise
            self.app.display_warning(f"speechpack is built without its kernel, and will be slower: {error}")
            return
        if not is_editable:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            platform = re.sub(r"^macosx_(1[1-9]|[2-9]\d)_\d+", r"macosx_\1_0", platform)  # pip knows no others
            build_data["force_include"][str(module)] = build["MODULE"]
            build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
