"""Loads a model that the user named, from the Hugging Face hub or a folder, and never runs code that comes with it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from speechpack.core.errors import SpeechpackError, UsageError, require
from speechpack.core.options import option

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


class Pretrained:
    """The parts of one model. Each is fetched only when it is asked for."""

    def __init__(self, name: str, device: str | None, *, progress: bool = False) -> None:
        self.name, self._progress = name, progress
        if not os.path.isdir(name) and (os.path.exists(name) or not _HUB_NAME.fullmatch(name)):
            raise UsageError(f"the model {name!r} is neither a folder nor a name such as facebook/wav2vec2-base-960h")
        self._transformers = require("transformers", "listen", "a pretrained model")
        self.device = _choose_device(device)
        self.config = self.part("AutoConfig")

    def part(self, loader: str, **options: Any) -> Any:
        """Load with one of the ``Auto`` classes of transformers."""
        try:
            with self.quietly():
                return getattr(self._transformers, loader).from_pretrained(
                    self.name, trust_remote_code=False, **options
                )
        except Exception as error:  # transformers passes on the errors of many libraries
            cause = " ".join(str(error).split())[:300]
            raise SpeechpackError(
                f"cannot load the model {self.name}: {cause.rstrip('.')}. Check its name and the network, or name a "
                "folder that holds it. A model that needs code of its own is not loaded"
            ) from error

    def weights(self, loader: str) -> Any:
        model, found = self.part(loader, output_loading_info=True, dtype="float32")
        if any("head" in key for key in found["missing_keys"]):
            raise SpeechpackError(f"{self.name} was never trained to write text; name a fine-tuned recogniser")
        return model.to(self.device).eval()

    @cached_property
    def identity(self) -> str:
        """Changes when the model does: a commit on the hub, or the sizes and times of a folder's files."""
        if not os.path.isdir(self.name):
            config = self._transformers.utils.cached_file(self.name, "config.json", local_files_only=True)
            return f"{self.name}@{Path(config).parent.name}"
        files = sorted(path for path in Path(self.name).iterdir() if path.is_file())
        return repr([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Within the block, transformers gives no advice that is meant for programmers."""
        logging = self._transformers.utils.logging
        verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        if not (self._progress and os.isatty(2)):
            logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if has_bars:
                logging.enable_progress_bar()


def _choose_device(name: str | None) -> Any:
    torch = require("torch", "listen", "a pretrained model")
    name = name or ("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:200]
        raise UsageError(f"{option('device', name)} cannot be used ({cause}); try cpu or cuda:0") from error
    return torch.device(name)
