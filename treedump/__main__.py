"""`python -m treedump` runs the command line."""

from treedump.cli import main

main()
