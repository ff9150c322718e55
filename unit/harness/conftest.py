from unit.sandbox.standins import standins

__all__ = ["standins"]
