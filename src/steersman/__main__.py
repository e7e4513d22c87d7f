"""`python -m steersman`."""

from steersman.cli.main import main

raise SystemExit(main())
