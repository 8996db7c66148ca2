"""The API and the web site. They parse and present: no rules, and no SQL."""
