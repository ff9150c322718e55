"""The parts of AWS's replies that the driver reads."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_pascal

Tags = Annotated[
    dict[str, str], BeforeValidator(lambda tags: {t.get("Key"): t.get("Value", "") for t in tags})
]


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, frozen=True)


class Paged(Shape):
    next_token: str | None = None


class Ebs(Shape):
    volume_id: str = ""
    volume_size: int | None = None
    status: str = ""
    delete_on_termination: bool = False


class Device(Shape):
    device_name: str
    ebs: Ebs | None = None


class Attachment(Shape):
    device_index: int = 0


class Association(Shape):
    public_ip: str | None = None


class Ipv6(Shape):
    ipv6_address: str


class Interface(Shape):
    subnet_id: str = ""
    private_ip_address: str | None = None
    attachment: Attachment = Attachment()
    association: Association = Association()
    ipv6_addresses: tuple[Ipv6, ...] = ()


class State(Shape):
    name: str


class StateReason(Shape):
    code: str = ""
    message: str = ""


class Placement(Shape):
    availability_zone: str | None = None


class Instance(Shape):
    instance_id: str
    instance_type: str
    state: State
    state_reason: StateReason = StateReason()
    image_id: str = ""
    architecture: str = ""
    ena_support: bool | None = None
    boot_mode: str | None = None
    client_token: str = ""
    instance_lifecycle: str | None = None
    spot_instance_request_id: str | None = None
    placement: Placement = Placement()
    root_device_name: str = ""
    root_device_type: str = ""
    block_device_mappings: tuple[Device, ...] = ()
    network_interfaces: tuple[Interface, ...] = ()
    tags: Tags = {}
    copied_tags: tuple[str, ...] = ()
    """Not from EC2: the keys that `copies` has taken out of `tags`."""

    @property
    def devices(self) -> dict[str, Ebs]:
        return {d.device_name: d.ebs for d in self.block_device_mappings if d.ebs}


class Reservation(Shape):
    instances: tuple[Instance, ...]


class Reservations(Paged):
    reservations: tuple[Reservation, ...]

    @property
    def instances(self) -> list[Instance]:
        return [instance for each in self.reservations for instance in each.instances]


class Volume(Shape):
    volume_id: str
    size: int
    state: str
    volume_type: str = "gp3"
    iops: int | None = None
    throughput: int | None = None
    kms_key_id: str | None = None
    tags: Tags = {}


class Volumes(Paged):
    volumes: tuple[Volume, ...]


class EbsSnapshot(Shape):
    snapshot_id: str
    volume_id: str
    volume_size: int = 0
    state: str = "pending"
    state_message: str = ""
    tags: Tags = {}


class EbsSnapshots(Paged):
    snapshots: tuple[EbsSnapshot, ...]


class Image(Shape):
    architecture: str
    root_device_name: str = ""
    root_device_type: str = ""
    ena_support: bool | None = None
    boot_mode: str | None = None
    block_device_mappings: tuple[Device, ...] = ()


class Images(Shape):
    images: tuple[Image, ...]


class Subnet(Shape):
    subnet_id: str
    availability_zone: str
    cidr_block: str | None = None


class Subnets(Shape):
    subnets: tuple[Subnet, ...]


class Cpus(Shape):
    default_v_cpus: int


class Memory(Shape):
    size_in_mi_b: int


class Processor(Shape):
    supported_architectures: tuple[str, ...]


class Networking(Shape):
    ena_support: str = "supported"
    maximum_network_interfaces: int = 1


class InstanceType(Shape):
    name: Annotated[str, Field(alias="InstanceType")]
    v_cpu_info: Cpus
    memory_info: Memory
    processor_info: Processor
    network_info: Networking
    bare_metal: bool = False
    supported_boot_modes: tuple[str, ...] = ()
    supported_usage_classes: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        return self.v_cpu_info.default_v_cpus, self.memory_info.size_in_mi_b


class InstanceTypes(Paged):
    instance_types: tuple[InstanceType, ...]


class Offering(Shape):
    instance_type: str


class Offerings(Paged):
    instance_type_offerings: tuple[Offering, ...]


class Flag(Shape):
    value: bool = False


class Protection(Shape):
    """A reply has only the one that was asked for."""

    disable_api_termination: Flag = Flag()
    disable_api_stop: Flag = Flag()


class Caller(Shape):
    account: str


class RoleKeys(Shape):
    access_key_id: str
    secret_access_key: Annotated[str, Field(repr=False)]
    session_token: Annotated[str, Field(repr=False)]
    expiration: datetime


class AssumedRole(Shape):
    credentials: RoleKeys
