"""Several models as the members of one."""
