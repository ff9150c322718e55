"""Shows that the tests can fail, by removing one safeguard at a time from a copy of the source."""
