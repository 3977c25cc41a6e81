"""A module for each check. `treedump.auditing.audit` lists them, and docs/audit.md gives their methods."""
