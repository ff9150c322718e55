"""Pure decisions: an object and an observation give the next step and the status. No I/O."""
