"""The work behind the methods of `Job` and `JobSet`."""
