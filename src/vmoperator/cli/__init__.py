"""One module for each command. Heavy imports wait until their command runs."""
