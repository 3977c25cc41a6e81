from treedump.cli import main

main()
