"""Which VirtualMachines use which ProviderConfig."""

from collections import defaultdict

from vmoperator.api import names
from vmoperator.api.base import Json, Key
from vmoperator.core.identity import read_intent


def configs_named(vm: Json | None) -> list[Key]:
    """The ProviderConfigs that the object may need; first the likeliest to hold its machine."""
    if vm is None:
        return []
    metadata = vm["metadata"]
    annotated = read_intent(metadata.get("annotations", {}).get(names.INTENT_ANNOTATION))
    named = (
        annotated.provider_ref if annotated else None,
        vm.get("status", {}).get("intent", {}).get("providerRef"),
        vm["spec"].get("providerRef"),
    )
    return [Key(metadata["namespace"], name) for name in dict.fromkeys(named) if name]


class Users:
    def __init__(self) -> None:
        self._configs: dict[Key, list[Key]] = {}
        self._users: defaultdict[Key, dict[Key, None]] = defaultdict(dict)

    def of(self, config: Key) -> list[Key]:
        return list(self._users.get(config, ()))

    def any(self, config: Key) -> bool:
        return config in self._users

    def main_config(self, vm: Key) -> Key | None:
        return next(iter(self._configs.get(vm, ())), None)

    def update(self, vm: Key, body: Json | None) -> list[Key]:
        """Returns the ProviderConfigs that this concerns: none if nothing changed."""
        old, new = self._configs.pop(vm, []), configs_named(body)
        if new:
            self._configs[vm] = new
        if old == new:
            return []
        for config in old:
            del self._users[config][vm]
            if not self._users[config]:
                del self._users[config]
        for config in new:
            self._users[config][vm] = None
        return old + new
