"""`python -m steersman`."""

from steersman.cli.main import run

raise SystemExit(run())
