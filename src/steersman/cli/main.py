"""The entry point: the verbs, and how a failure becomes one line and an exit code."""

import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

import steersman
from steersman.cli import bandits, experiments, learning, live, models, outputs, planning, upkeep
from steersman.core.errors import InputError, NotConverged, StoreError, printable, without_passwords

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130

app = typer.Typer(
    help="Decide under uncertainty. Every answer comes with its error.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(planning.solve)
app.command()(planning.evaluate)
app.command()(planning.reach)
app.command()(models.explain)
app.command()(models.convert)
app.command()(learning.rollout)
app.command()(learning.estimate)
app.command()(learning.learn)
app.command()(bandits.play)
app.command()(bandits.compare)
live.live.add_typer(experiments.experiments)
live.live.add_typer(upkeep.upkeep)
app.add_typer(live.live, name="live")
app.command()(live.assess)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"steersman {steersman.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_verb(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def run() -> int:
    """`main`, as a process of its own."""
    logger = logging.getLogger("steersman")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    # The imports make objects that live to the end. Scanning them would take a fifth of a second.
    gc.set_threshold(1_000_000)
    code = main()
    gc.freeze()
    return code


def main(args: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    args = sys.argv[1:] if args is None else args
    outputs.ARGUMENTS.set(args)
    try:
        code: int = app(args or ["--help"], prog_name="steersman", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), BAD_INPUT)
    except (InputError, StoreError) as error:
        return _fail(str(error), BAD_INPUT)
    except OSError as error:
        return _fail(f"{error.filename or 'the output'}: {error.strerror or error}", BAD_INPUT)
    except MemoryError:
        return _fail("the job does not fit in memory", BAD_INPUT)
    except NotConverged as error:
        return _fail(f"not converged: {error}", NOT_CONVERGED)
    if code == INTERRUPTED:
        os._exit(code)  # SuperLU may still be at work, and fails if Python shuts down under it
    return code


def _fail(message: str, code: int) -> int:
    print(f"steersman: {printable(without_passwords(message))}", file=sys.stderr)
    return code
