"""What each release stored and documented, in a folder of its version, and the checks of it."""
