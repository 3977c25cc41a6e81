"""Parsers: each turns one library's files into a `Model`, and none runs code from a file.

`load.py` is the way in, and `formats.py` lists the parsers. The other modules here are shared by them.
"""
