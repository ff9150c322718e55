"""The safeguards of volumes, images, rebuilds and renames, in the form of data.py."""

STORAGE = {
    "a retained volume is not deleted": ("external/delete.py", "if kind.is_retained:", "if False:"),
    "the first volume waits for a listing": (
        "external/connections.py",
        "return self.poller.problem if self.poller.catch_up(noun) else self.provider",
        "return self.provider",
    ),
    "a detach does not overtake a copy": (
        "kinds/machine/attachments.py",
        "if backup else",
        "if False else",
    ),
    "a dead leader's copy and a swap do not wait for each other": (
        "kinds/image/decide.py",
        "if whole or goes_first else",
        "if whole else",
    ),
    "a copy that lacks a volume is not Ready": (
        "kinds/image/decide.py",
        "if intent.made_from else {}",
        "if False else {}",
    ),
    "a copy that lacks a volume pushes no good one out": (
        "kinds/image/controller.py",
        'facts["phase"] = "Incomplete"',
        "pass",
    ),
    "a rename does not overtake a copy": (
        "kinds/machine/rename.py",
        "if seen.former_backup:",
        "if False:",
    ),
    "a kept one that is mismatched is not deleted": (
        "external/storage.py",
        "return foreign or ",
        "return ",
    ),
    "the deletion of a volume waits while it is attached": (
        "kinds/volume/decide.py",
        " or volume.attached_to is None:",
        " or True:",
    ),
    "a second machine waits for the volume": (
        "kinds/machine/attachments.py",
        "if volume.attached_to not in (None, machine_id):",
        "if False:",
    ),
    "a typo in a reference detaches nothing": (
        "kinds/machine/attachments.py",
        "leaving.pop(each.name, None)",
        "pass",
    ),
    "a machine that lacks a volume is not started": (
        "kinds/machine/converge.py",
        "keeps_stopped = lacking or ",
        "keeps_stopped = ",
    ),
    "the deletion of an image waits while it is needed": (
        "kinds/image/decide.py",
        "return super().instead_of_delete() or waits",
        "return super().instead_of_delete()",
    ),
    "no image is made of a machine without its volumes": (
        "kinds/image/decide.py",
        "whole = named <= has and",
        "whole = True and",
    ),
    "protection blocks a rebuild": (
        "kinds/machine/rebuild.py",
        "if vm.spec.deletion_protection:",
        "if False:",
    ),
    "a restore of etcd does not rebuild back": (
        "kinds/machine/rebuild.py",
        "if _is_behind(intent, machine):",
        "if False:",
    ),
    "a cache that is behind does not rebuild with old user data": (
        "kinds/machine/reconciler.py",
        "if live is None or version(live) != version(cached):",
        "if False:",
    ),
    "the former object of a rename waits": (
        "kinds/machine/rename.py",
        "if seen.heir:",
        "if False:",
    ),
    "a deletion that overtakes the watch waits for a rename": (
        "kinds/machine/reconciler.py",
        "await cluster.catch_up(self.kind, self.body)",
        "pass",
    ),
    "a burst of volumes never passes the quota": (
        "kinds/volume/decide.py",
        "return claims.as_step(claims.admit(self.seen, intent, wanted(self.obj)))",
        "return None",
    ),
}
