"""What each command does: run the tools, and turn their results into a section of the report."""
