"""The command line: it parses and presents, and holds no rule and no SQL."""
