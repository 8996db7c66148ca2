"""The catalog in a SQL database. SQLite and PostgreSQL share everything but one module each."""
