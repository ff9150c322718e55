"""`vmoperator ssh`."""


def ssh() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
