from collections import defaultdict
from dataclasses import replace

from vmoperator import driver as api

MACHINES = defaultdict(dict)  # by site, then by id
SPENT = defaultdict(set)  # the tokens that have been used, by site
ADDRESS = api.Address(type="InternalIP", address="192.0.2.10")


class ToyDriver:
    def __init__(self, setup: api.Setup):
        self.site = setup.settings.get("site")
        if not isinstance(self.site, str):
            raise api.Rejected("A toy provider needs a name. Set spec.settings.site.")
        self.machines, self.spent = MACHINES[self.site], SPENT[self.site]

    async def info(self):
        return api.Info(self.site)

    async def list(self, tags, ids, cursor):
        tagged = (m for m in self.machines.values() if tags.items() <= m.tags.items())
        return api.Page([m for m in tagged if not ids or m.id in ids])

    async def get(self, machine_id):
        return self.machines.get(machine_id)

    async def create(self, blueprint):
        machine_id = f"toy-{blueprint.token}"
        if blueprint.token not in self.spent:
            self.machines[machine_id] = api.Machine(
                id=machine_id,
                phase=blueprint.power_state,
                image=blueprint.image,
                cpu=checked(blueprint.cpu),
                memory_mib=blueprint.memory_mib,
                addresses=(ADDRESS,),
                tags=blueprint.tags,
            )
            self.spent.add(blueprint.token)
        return self.machines.get(machine_id)

    async def update(self, machine_id, change):
        if machine_id in self.machines:
            self.machines[machine_id] = changed(self.machines[machine_id], change)
        return self.machines.get(machine_id)

    async def delete(self, machine_id):
        self.machines.pop(machine_id, None)

    async def cancel(self, token, stamp):
        self.spent.add(token)
        machine = await self.get(f"toy-{token}")
        if machine and stamp.items() <= machine.tags.items():
            await self.delete(machine.id)

    async def close(self):
        pass


def changed(machine, change):
    match change:
        case api.Start():
            return replace(machine, phase="Running")
        case api.Stop():
            return replace(machine, phase="Stopped")
        case api.Resize(cpu, memory_mib):
            return replace(machine, cpu=checked(cpu), memory_mib=memory_mib)
        case api.Retag(tags, only_if):
            if any(machine.tags.get(key) != value for key, value in only_if.items()):
                raise api.ProviderError("The machine's tags have changed meanwhile.")
            merged = {**machine.tags, **tags}
            return replace(machine, tags={k: v for k, v in merged.items() if v is not None})
    raise api.Rejected(f"A toy machine cannot do {type(change).__name__}.")


def checked(cpu):
    if cpu > 64:
        raise api.Rejected("A toy machine has at most 64 CPUs. Lower spec.cpu.")
    return cpu


PLUGIN = api.Plugin(open=ToyDriver, qps=100)
