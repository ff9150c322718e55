"""How a mock is set up."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """One field for each flag of `vmoperator mock`, except that the port defaults to a free one."""

    host: str = "127.0.0.1"
    port: int = 0
    delay: float = 1
    consistency_window: float = 0
    site: str | None = None
    token: str | None = None
    state: Path | None = None
    live_resize: bool = False
