"""The Python API, on which the command line and the web site are built."""
