"""`vmoperator status`."""


def status() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
