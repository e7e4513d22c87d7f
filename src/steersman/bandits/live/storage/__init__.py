"""Where a live agent is kept: in SQLite, in PostgreSQL, or as JSON."""
