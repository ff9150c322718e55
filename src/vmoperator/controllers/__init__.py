"""One controller for each kind. Each gathers facts, asks the core, and performs the answer."""
