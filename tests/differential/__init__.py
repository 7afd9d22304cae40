"""Compares the `furl` program with a PostgreSQL server, on seeded random statements.

    FURL=target/debug/furl python3 -m tests.differential --count 2000

To cover a new function or operator, give it a line in `forms/`. To cover a new kind of statement, write a function in
`features/` and name it in `features/__init__.py`. A way in which furl may differ belongs in `differences.py`, with the
words in which docs/sql.md lists it.
"""
