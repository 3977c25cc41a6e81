"""The public functions, in a module for each job. The `treedump` namespace exports them.

Here a path becomes a `Model`, and rows and a target become a `Dataset`. Each function imports its work when
it is called, so that no job pays for another's libraries.
"""
