"""The proof that a step needs. Each guard gives the step that comes first, or None."""

from vmoperator.api.machine import Machine
from vmoperator.core import messages
from vmoperator.core.observation import Observation, Proof, Provider
from vmoperator.core.steps import Confirm, Read, Rest, Step

RECHECK = 30.0


def usable_provider(seen: Observation) -> Provider | Rest:
    provider = seen.provider
    if not isinstance(provider, Provider):
        return Rest(provider)
    if seen.intent and seen.intent.site != provider.site:
        return Rest(messages.provider_changed(seen.intent, provider.site))
    return provider


def resolve_doubt(seen: Observation) -> Read | None:
    doubted = seen.first(Proof.DOUBTED)
    return Read(doubted.id) if doubted else None


def wait_out_window(seen: Observation) -> Rest | None:
    hidden = seen.first(Proof.HIDDEN)
    return Rest(messages.not_visible(hidden.id), hidden.hidden_for) if hidden else None


def read_directly(seen: Observation, *machines: Machine) -> Read | None:
    return next((Read(m.id) for m in machines if not seen.was_read(m)), None)


def confirm_object(seen: Observation) -> Confirm | None:
    return None if seen.live else Confirm()


def before_touching(seen: Observation, machine: Machine) -> Step | None:
    # In this order: a machine read before the object is confirmed cannot be a successor's.
    return read_directly(seen, machine) or confirm_object(seen)


def ownership_lost(seen: Observation, machine: Machine) -> Rest:
    # No listing has the machine any more, so only a read notices if it goes.
    return Rest(messages.ownership_lost(machine.id, seen.owner), RECHECK)
