"""Frozen records, idents and errors: the words that every other layer shares."""
