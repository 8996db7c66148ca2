"""The jobs that apply one rule to the selected files: `clean` and `set`."""
