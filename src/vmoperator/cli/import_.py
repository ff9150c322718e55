"""`vmoperator import`."""


def import_() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
