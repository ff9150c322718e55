"""What users are told about an image."""

from vmoperator.api.reasons import Reason
from vmoperator.framework.conditions import Message

nothing_kept = Message(
    Reason.IMAGE_NOT_FOUND,
    "The provider has kept no image under this name. Correct the name or spec.providerRef, or set"
    " spec.virtualMachineRef to make one.",
)
vm_not_found = Message(
    Reason.VIRTUAL_MACHINE_NOT_FOUND,
    'VirtualMachine "{vm}" does not exist here. Create it, or delete this object. To take back an'
    " image that was kept at another provider than the default, set spec.providerRef.",
)
vm_elsewhere = Message(
    Reason.SPEC_MISMATCH,
    'VirtualMachine "{vm}" is at another provider. Remove spec.providerRef, or create this object'
    " anew.",
)
lacks_volumes = Message(
    Reason.WAITING_FOR_MACHINE,
    'The machine of VirtualMachine "{vm}" lacks some of its volumes. See its conditions.',
)
incomplete = Message(
    Reason.IMAGE_INCOMPLETE,
    'Image "{image}" lacks a volume, which was detached just before the copy was made. Make another'
    " image. The disks in status.disks can still be used, through a machine's spec.imageRef or a"
    " volume's spec.source.",
)
other_source = Message(
    Reason.SPEC_MISMATCH,
    'Image "{image}" has this name, and is a copy of VirtualMachine "{vm}". To use it, remove'
    " spec.virtualMachineRef. For a new image, create an object of another name.",
)
in_use = Message(
    Reason.IMAGE_IN_USE,
    "Deletion waits while the image is needed by {dependents}. An object needs it until its disks"
    " are filled. A pool, and a machine with missingPolicy Recreate, need it for as long as they"
    " name it.",
)
