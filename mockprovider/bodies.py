"""The protocol's request bodies, and how any body is checked."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from mockprovider.problems import Problem


class Body(BaseModel):
    # An unknown field is refused: ignoring it would promise something that never happens.
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True, frozen=True)

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        try:
            return cls.model_validate_json(raw)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            if error["type"] == "json_invalid":
                raise Problem(400, "BadRequest", error["msg"]) from None
            field = ".".join(map(str, error["loc"])) or "body"
            raise Problem(422, "Invalid", f"{field}: {error['msg']}") from None


def _at_most(limit: int, words: str) -> AfterValidator:
    def check(value: int) -> int:
        if value > limit:
            raise PydanticCustomError(
                "over_limit", "over this provider's limit of {words}", {"words": words}
            )
        return value

    return AfterValidator(check)


Cpu = Annotated[int, Field(ge=1), _at_most(256, "256 CPUs")]
MemoryMiB = Annotated[int, Field(ge=1), _at_most(1024 * 1024, "1 TiB (1048576 MiB)")]
PowerState = Literal["Running", "Stopped"]


class Create(Body):
    name: str | None = None
    image: str = Field(min_length=1)
    cpu: Cpu
    memory_mib: MemoryMiB = Field(alias="memoryMiB")
    power_state: PowerState = "Running"
    tags: dict[str, str] = {}


class Update(Body):
    cpu: Cpu | None = None
    memory_mib: MemoryMiB | None = Field(None, alias="memoryMiB")
    power_state: PowerState | None = None
    tags: dict[str, str | None] = {}
