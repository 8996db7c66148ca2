"""Where a catalog is kept: SQLite, PostgreSQL or a Fatcat server, behind one protocol."""
