"""`vmoperator plan`."""


def plan() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
