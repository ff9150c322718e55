"""What users are told. A message names the thing, the cause and the way out."""

from collections.abc import Iterable

from vmoperator.api import names
from vmoperator.api.base import Key
from vmoperator.api.machine import Machine, Owner
from vmoperator.api.virtualmachine import Intent, Refusal
from vmoperator.core.verdict import Reason, Verdict


def progress(machine: Machine) -> Verdict:
    if machine.phase == "Running" and not machine.addresses:
        return Verdict(Reason.WAITING_FOR_ADDRESS, f'Machine "{machine.id}" has no address yet.')
    doing = {"Updating": "being updated", "Deleting": "being deleted"}
    state = doing.get(machine.phase, machine.phase.lower())
    return Verdict(Reason(machine.phase), f'Machine "{machine.id}" is {state}.')


def not_visible(machine: str) -> Verdict:
    return Verdict(
        Reason.MACHINE_NOT_VISIBLE,
        f'The provider does not show machine "{machine}". Its reads may lag, so the operator waits'
        " for its consistency window to pass.",
    )


def going_away(machine: str) -> Verdict:
    return Verdict(
        Reason.MACHINE_MISSING,
        f'Machine "{machine}" is being deleted at the provider. Another is made once it is gone.',
    )


def failed(machine: Machine) -> Verdict:
    return Verdict(
        Reason.MACHINE_FAILED,
        f'The provider reports that machine "{machine.id}" has failed. Repair it there, or delete'
        " it there and a new one is made.",
        machine.message,
    )


def rejected(refusal: Refusal) -> Verdict:
    what = "the spec" if refusal.operation == "Resize" else "the spec or the ProviderConfig"
    return Verdict(
        Reason.PROVIDER_REJECTED,
        f"The provider refused to {refusal.operation.lower()} the machine. Change {what} to try"
        " again.",
        refusal.message,
    )


def mismatch(field: str, used: str) -> Verdict:
    return Verdict(
        Reason.SPEC_MISMATCH,
        f'The machine was made with {field} "{used}", which cannot change. Set spec.{field} back'
        " to that, or delete this object and create it again.",
    )


def duplicate(machines: Iterable[Machine]) -> Verdict:
    ids = ", ".join(sorted(m.id for m in machines)[:10])
    return Verdict(
        Reason.DUPLICATE,
        f"Several machines carry this object's stamp: {ids}. Delete all but one at the provider,"
        " or delete this object to delete them all.",
    )


def ownership_lost(machine: str, owner: Owner) -> Verdict:
    return Verdict(
        Reason.OWNERSHIP_LOST,
        f'Machine "{machine}" does not carry this object\'s stamp, so it is left alone. If it is'
        f" this object's, tag it {names.CLUSTER_TAG}={owner.cluster},"
        f" {names.NAMESPACE_TAG}={owner.namespace} and {names.NAME_TAG}={owner.name}. To give it"
        f" up, delete this object and remove its finalizer {names.CLEANUP_FINALIZER}.",
    )


def owned_elsewhere(cluster: str) -> Verdict:
    return Verdict(
        Reason.OWNED_ELSEWHERE,
        f'Cluster "{cluster}" has a machine for this namespace and name. If this cluster replaces'
        f" it, run the operator with --cluster-id {cluster} to take its machines over. With any"
        " other explicit --cluster-id, this cluster makes its own.",
    )


def provider_changed(intent: Intent, site: str) -> Verdict:
    return Verdict(
        Reason.PROVIDER_CHANGED,
        f'ProviderConfig "{intent.provider_ref}" now reaches site "{site}", but this object uses'
        f' site "{intent.site}". Point it back. If that site is gone for good, delete this object'
        f" and remove its finalizer {names.CLEANUP_FINALIZER}.",
    )


def reachable(site: str, *, deleting: bool) -> Verdict:
    waits = " Deletion waits until no VirtualMachine uses this ProviderConfig." if deleting else ""
    return Verdict(Reason.REACHABLE, f'The provider answers as site "{site}".{waits}')


def provider_not_found(config: Key, *, recorded: bool) -> Verdict:
    way_out = (
        "Create it again: this object may have a machine there."
        if recorded
        else "Create it, or set spec.providerRef."
    )
    return Verdict(
        Reason.PROVIDER_CONFIG_NOT_FOUND,
        f'ProviderConfig "{config.name}" does not exist in namespace "{config.namespace}".'
        f" {way_out}",
    )


def provider_deleting(config: str) -> Verdict:
    return Verdict(
        Reason.PROVIDER_CONFIG_DELETING,
        f'ProviderConfig "{config}" or its credentials Secret is being deleted, and takes no new'
        " machines. Set spec.providerRef to another, or delete this object.",
    )


def credentials_not_found(secret: Key) -> Verdict:
    return Verdict(
        Reason.CREDENTIALS_NOT_FOUND,
        f'Secret "{secret.name}" does not exist in namespace "{secret.namespace}". Create it with'
        f" the label {names.SECRET_LABEL}=credentials.",
    )


def credentials_not_labelled(secret: Key) -> Verdict:
    return Verdict(
        Reason.CREDENTIALS_NOT_LABELLED,
        f'Secret "{secret.name}" is not marked for use as credentials. Run: kubectl label secret'
        f" {secret.name} -n {secret.namespace} {names.SECRET_LABEL}=credentials --overwrite",
    )


def name_conflict(kind: str, name: str) -> Verdict:
    return Verdict(
        Reason.NAME_CONFLICT,
        f'{kind} "{name}" belongs to someone else, so it is left alone. Delete it, or give this'
        " object another name.",
    )


def owned_object_refused(kind: str, name: str, why: str) -> Verdict:
    return Verdict(
        Reason.OWNED_OBJECT_REFUSED,
        f'The API server refused to write {kind} "{name}". Check the namespace\'s quotas and'
        " admission policies.",
        why,
    )


def invalid_spec(kind: str, name: str, why: str) -> Verdict:
    return Verdict(
        Reason.INVALID_SPEC,
        f'This operator cannot read {kind} "{name}". Correct it, or install the CRDs of this'
        " operator's version.",
        why,
    )
