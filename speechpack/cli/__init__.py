"""The command line. Each command parses, calls the library and prints; heavy imports wait until then."""

import gc
import os
import sys
from typing import NoReturn

import click

from speechpack.cli import align, export, import_, inspect, layouts, prepare, recipes, segment, split, stats, update
from speechpack.core.version import __version__
from speechpack.storage import system


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="speechpack")
def cli() -> None:
    """Pack a speech corpus into HDF5 bundles for training.

    \b
      speechpack prepare LJSpeech-1.1 -o lj.h5 --recipe hifigan
      speechpack inspect lj.h5
      speechpack split lj.h5 -o splits --test 100
    """


for module in (prepare, update, segment, split, stats, inspect, align, import_, export, recipes, layouts):
    cli.add_command(module.command)


def main() -> NoReturn:
    # Workers are the parallelism, and starting BLAS's own threads would only cost time.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # imports and listings make many objects, and next to no cycles
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli.main(system.expanded(sys.argv[1:]), "speechpack", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        click.echo(
            "Interrupted. Nothing is half written, and `prepare` or `segment` continues where it stopped.", err=True
        )
        sys.exit(130)
    except OSError as error:
        if error.errno != system.CLOSED_PIPE:
            raise
        os._exit(1)  # Python's own exit would try to write again
    finally:
        gc.freeze()  # searching for garbage while Python exits would take a twentieth of a second
