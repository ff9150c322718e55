"""`vmoperator doctor`."""


def doctor() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
