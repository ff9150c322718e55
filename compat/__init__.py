"""What a release promised, and the check that this version still keeps it."""
