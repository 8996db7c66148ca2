"""Jobs whose work is rows of input, which wait in a spool: `load`, `import` and their parts."""
