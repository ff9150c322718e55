"""An API server, a provider and a network in memory, and a loop that runs them in virtual time."""
