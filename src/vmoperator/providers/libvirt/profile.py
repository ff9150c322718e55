"""The settings that a profile may hold."""

from typing import Annotated, Literal

from pydantic import Field

from vmoperator.providers.profiles import BaseProfile


class Profile(BaseProfile):
    driver = "libvirt"

    cpu_mode: Literal["host-model", "host-passthrough"] = "host-model"
    cpu_shares: Annotated[int, Field(ge=2, le=10000)] | None = None
    disk_cache: Literal["default", "none", "writeback", "writethrough", "directsync"] = "default"
