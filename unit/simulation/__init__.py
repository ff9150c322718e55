"""The real operator against the fakes, in virtual time, with every fault drawn from one seed."""
