"""Getting into a running job: commands and copies."""
