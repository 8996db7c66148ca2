"""Pure functions from files and observations to changed files and outcomes."""
