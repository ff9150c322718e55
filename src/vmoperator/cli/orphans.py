"""`vmoperator orphans`."""


def orphans() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
