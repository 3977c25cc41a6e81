"""A module for each check, whose docstring gives its method. `treedump.auditing.audit` lists them.

To add one, write a function that yields `Finding` and `Unchecked` values, and put it in a table there. Plant
its defect in a test, and keep tests/auditing/test_healthy.py passing.
"""
