"""`audit`: compares the bytes in some sources with what the catalog says lies there.

What is expected (`expecting`) and what is seen (`reading`) go into one scratch database (`ledger`).
There they meet by name, and what is left over meets by digest (`comparing`). `recording` is the job
that stores new and moved locations.
"""
