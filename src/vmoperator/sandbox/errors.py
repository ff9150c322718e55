"""What can go wrong with a sandbox. Each message is written for the person at the terminal."""


class SandboxError(Exception):
    """The sandbox cannot start or cannot go on."""


class NoBinaries(SandboxError):
    """A program is not installed, and there is no pinned build of it for this platform."""
