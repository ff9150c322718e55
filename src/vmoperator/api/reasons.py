"""The reasons in the conditions of our objects."""

from vmoperator.framework.conditions import BaseReason, Progressing, Ready, Retrying, Stalled


class Reason(BaseReason):
    """Each docstring is an entry of the manual: what the reason means, and then the way out."""

    RUNNING = Ready("Running")
    """The machine runs as declared, and its guest is alive."""
    STOPPED = Ready("Stopped")
    """The machine is stopped as declared."""
    REACHABLE = Ready("Reachable")
    """The ProviderConfig's provider answers."""
    SNAPSHOT_READY = Ready("SnapshotReady")
    """The snapshot can be restored."""
    RESTORED = Ready("Restored")
    """The restore has run."""
    SCHEDULED = Ready("Scheduled")
    """The schedule is at work."""
    VOLUME_READY = Ready("VolumeReady")
    """The volume has its size, and can be attached."""
    IMAGE_READY = Ready("ImageReady")
    """Machines and volumes can be made from the image."""
    MEMBERS_READY = Ready("MembersReady")
    """The pool has its members, all Ready and with the current template."""

    PROVISIONING = Progressing("Provisioning")
    """The provider is making the machine, volume or image, or a new machine is in its first boot.

    Look at the provider, or watch the boot with `vmoperator logs --follow`.
    """
    WAITING_FOR_ADDRESS = Progressing("WaitingForAddress")
    """The machine runs, but has no address.

    Check the guest's boot and its DHCP.
    """
    WAITING_FOR_GUEST = Progressing("WaitingForGuest")
    """The machine runs, and its guest has shown no sign of life yet, or has ceased to.

    Watch it boot with `vmoperator logs --follow`.
    """
    WAITING_FOR_PROBE = Progressing("WaitingForProbe")
    """The machine runs, and its readiness probe has yet to pass.

    Wait for `initialDelaySeconds` and `successThreshold`.
    """
    UPDATING = Progressing("Updating")
    """The machine is being stopped, changed or started. The message says what for.

    Wait. A guest that ignores a shutdown takes the whole `stopTimeout`.
    """
    DELETING = Progressing("Deleting")
    """It is being deleted, or an unfinished restore blocks the snapshot's deletion.

    Look at the provider, or delete the restore.
    """
    SNAPSHOT_CREATING = Progressing("SnapshotCreating")
    """The provider is taking the snapshot.

    Look at the provider.
    """
    RESTORING = Progressing("Restoring")
    """The machine is being stopped and rolled back.

    Read the conditions of the VirtualMachine.
    """
    WAITING_FOR_MACHINE = Progressing("WaitingForMachine")
    """The snapshot or image has no running or stopped machine, or the machine to copy lacks a
    volume.

    Read the conditions of the VirtualMachine.
    """
    WAITING_FOR_SNAPSHOT = Progressing("WaitingForSnapshot")
    """The restore's snapshot is not Ready.

    Read the conditions of the snapshot.
    """
    WAITING_FOR_VOLUME = Progressing("WaitingForVolume")
    """A volume of the machine is not Ready, or another must be detached first.

    Read the conditions of the volume.
    """
    WAITING_FOR_IMAGE = Progressing("WaitingForImage")
    """The image to fill the disks from is not Ready, or a deletion, rebuild, rename or detach
    waits until one is made of them.

    Read the conditions of the image.
    """
    WAITING_FOR_FIRST_CONSUMER = Progressing("WaitingForFirstConsumer")
    """The volume is made in the zone of its first machine, and has none yet.

    Name it in a VirtualMachine, or set its `zone`.
    """
    WAITING_FOR_RENAME = Progressing("WaitingForRename")
    """A deletion or a rebuild waits for an object that takes the machine over.

    Read the conditions of that object.
    """
    SCALING = Progressing("Scaling")
    """The pool is making or deleting members.

    Read the conditions of the members that are being deleted.
    """
    ROLLING_OUT = Progressing("RollingOut")
    """The members in `status.updating` are not yet Ready with the template.

    Read their conditions, or revert the template.
    """
    WAITING_FOR_MEMBERS = Progressing("WaitingForMembers")
    """A member is not Ready, which can block a rollout.

    Read the conditions of that member.
    """
    WAITING_FOR_REQUESTS = Progressing("WaitingForRequests")
    """An earlier create could still land, perhaps with the address that this one needs.

    Wait for that request's timeout to end.
    """
    WAITING_FOR_PROVIDER = Retrying("WaitingForProvider")
    """The provider cannot take a change yet. The other changes go ahead.

    Read the detail in the message. `status.pendingChanges` lists what waits.
    """
    MACHINE_NOT_VISIBLE = Retrying("MachineNotVisible")
    """A read missed the machine, within the consistency window.

    Wait for the window to end.
    """
    MACHINE_MISSING = Retrying("MachineMissing")
    """The provider does not show the machine, or someone is deleting it there.

    Wait. After the config's `missingGracePeriod` it counts as gone, and `missingPolicy` applies.
    """
    SNAPSHOT_MISSING = Retrying("SnapshotMissing")
    """The provider does not show the snapshot.

    Wait. After the config's `missingGracePeriod` it counts as lost.
    """
    VOLUME_MISSING = Retrying("VolumeMissing")
    """The provider does not show the volume.

    Wait. After the config's `missingGracePeriod` it counts as lost.
    """
    IMAGE_MISSING = Retrying("ImageMissing")
    """The provider does not show the image.

    Wait. After the config's `missingGracePeriod` it counts as lost.
    """
    PROBE_FAILED = Retrying("ProbeFailed")
    """The readiness probe fails. The machine is left running, and gets no traffic from its
    Services.

    Check the service in the guest, and the operator's route and egress rules.
    """
    WRITE_REFUSED = Retrying("WriteRefused")
    """The API server refuses an object that the operator makes, or the `in-use` finalizer.

    Check the namespace's quotas and admission policies.
    """
    PROVIDER_UNREACHABLE = Retrying("ProviderUnreachable")
    """There is no connection, or no whole reply in time.

    Check the provider, `endpoint` and the certificate.
    """
    PROVIDER_ERROR = Retrying("ProviderError")
    """The provider failed a request.

    Read the detail in the message.
    """
    PROVIDER_THROTTLED = Retrying("ProviderThrottled")
    """The provider asks for fewer calls.

    Lower `rateLimit`.
    """
    INVALID_REPLY = Retrying("InvalidReply")
    """The answer is malformed, too large or about another machine, or is a redirect or a proxy's
    bare 404. Nothing is recreated or given up because of it.

    Check `endpoint`, and any proxy before the provider.
    """

    INVALID_SPEC = Stalled("InvalidSpec")
    """A schedule or its time zone is not valid, or this operator cannot read the object.

    Correct the field, or install this version's CRDs.
    """
    PROVIDER_CONFIG_NOT_FOUND = Stalled("ProviderConfigNotFound")
    """`providerRef` names nothing that exists.

    Create it, or correct `providerRef` if nothing was made yet.
    """
    PROVIDER_CONFIG_DELETING = Stalled("ProviderConfigDeleting")
    """The ProviderConfig or its Secret is being deleted, and takes no new machines.

    Set `providerRef` to another, or delete the object.
    """
    CLUSTER_PROVIDER_NOT_SERVED = Stalled("ClusterProviderNotServed")
    """An operator with `--namespace` serves no ClusterProviderConfig by default.

    Use a ProviderConfig, or run it as a shard with `--cluster-providers`.
    """
    NAMESPACE_NOT_ALLOWED = Stalled("NamespaceNotAllowed")
    """The ClusterProviderConfig does not select the namespace.

    Ask its administrator, or take back the change that needs more.
    """
    NOT_OFFERED = Stalled("NotOffered")
    """The ClusterProviderConfig does not list the image, network or address.

    Choose one from the message, or ask its administrator to list it.
    """
    ADDRESS_IN_USE = Stalled("AddressInUse")
    """Another machine has the address on that network, or it is a gateway's, or another shard has
    reserved it.

    Choose another address, or wait until it is given up. To swap two machines' addresses, move one
    to a third first. Make a machine that routes for others before those that name it as their
    gateway.
    """
    RANGE_FULL = Stalled("RangeFull")
    """The subnet's range has no address left.

    Widen the range, or delete a machine.
    """
    RANGE_CONFLICT = Stalled("RangeConflict")
    """The range overlaps one that another shard or a ClusterProviderConfig gives addresses from, or
    the shard's Lease is full.

    Give the ProviderConfig a range of its own, or add a shard.
    """
    QUOTA_EXCEEDED = Stalled("QuotaExceeded")
    """The namespace's quota has too little left for the machine, volume or image, its growth or a
    pool's member.

    Delete or shrink another, ask for less, or have the quota raised. For a pool, lower `replicas`
    or revert the template. If a smaller template would fit, raise `maxUnavailable` above the number
    of members that wait.
    """
    CREDENTIALS_NOT_FOUND = Stalled("CredentialsNotFound")
    """The credentials Secret does not exist.

    Create it, with its label.
    """
    CREDENTIALS_NOT_LABELLED = Stalled("CredentialsNotLabelled")
    """The credentials Secret lacks the label with which it opts in.

    Run the `kubectl label` command in the message.
    """
    CREDENTIALS_DELETING = Stalled("CredentialsDeleting")
    """The credentials Secret is Terminating. It still works, but goes with the last object that
    uses it.

    Create a Secret of another name, and name it in the config.
    """
    CREDENTIALS_INVALID = Stalled("CredentialsInvalid")
    """A key of the credentials Secret is missing or unusable, or the SSH host key is not in it.

    Correct the key that the message names.
    """
    CREDENTIALS_REJECTED = Stalled("CredentialsRejected")
    """The provider refuses the credentials.

    Update the Secret.
    """
    ENDPOINT_NOT_ALLOWED = Stalled("EndpointNotAllowed")
    """The operator may not connect to the endpoint or to an image's URL, or the endpoint is plain
    HTTP to another host.

    Correct it, or ask the operator's administrator for `--allow-endpoint`. For plain HTTP, use
    `https` or set `allowPlainHttp`.
    """
    PROVIDER_REJECTED = Stalled("ProviderRejected")
    """The provider refused a request for good, or the operator lacks the driver.

    Read the detail, then edit the spec to try again. Editing the ProviderConfig or its Secret also
    retries, except a resize or a change of networks. For a snapshot, an image or a restore, create
    a new object.
    """
    PROVIDER_CHANGED = Stalled("ProviderChanged")
    """The ProviderConfig reaches another site than the object used.

    Point it back. If that site is gone for good, set `management: Observe` and delete the object.
    If nothing was made there, remove the annotation `compute.example.com/intent`.
    """
    OWNED_ELSEWHERE = Stalled("OwnedElsewhere")
    """Another cluster has a machine for this namespace and name, and this operator has the default
    cluster id.

    Start the operator with `--cluster-id`: that cluster's id takes its machines over, and any other
    id makes new ones. Deleting the object touches no machine.
    """
    OWNERSHIP_LOST = Stalled("OwnershipLost")
    """The machine no longer has the object's ownership tags.

    Restore the tags that the message gives. To give the machine up, set `management: Observe` and
    delete the object.
    """
    DUPLICATE = Stalled("Duplicate")
    """Several resources have the object's ownership tags.

    Keep one; the message says which was made first, if that is known. Remove the ownership tags
    from the others, or delete them with their disks.
    """
    MACHINE_FAILED = Stalled("MachineFailed")
    """The provider reports the machine as failed.

    Repair it there, or delete it there with its disks, and `missingPolicy` applies.
    """
    LAUNCH_FAILED = Stalled("LaunchFailed")
    """The provider dropped the new machine before it ever ran. Another is made after 30 s, and then
    at intervals that grow to 5 min, whatever `missingPolicy` says.

    Remove the cause that the detail gives.
    """
    START_FAILED = Stalled("StartFailed")
    """The provider accepts each start, and the machine stops again. It is tried again after 10 s,
    and then at intervals that grow to 5 min.

    Remove the cause that the detail gives.
    """
    GUEST_NOT_RESPONDING = Stalled("GuestNotResponding")
    """The machine has run for the config's `bootTimeout` with no sign of life from its guest. It is
    left running.

    Read its console with `vmoperator logs`, and mend the guest or give it another image. It becomes
    Ready if the guest comes up later.
    """
    PROBE_REFUSED = Stalled("ProbeRefused")
    """The operator may dial none of the machine's addresses. It checks again in each period.

    Follow the message. Mostly, the machine's network must be listed in the config's `subnets`.
    """
    SPEC_MISMATCH = Stalled("SpecMismatch")
    """A field that cannot change differs from the machine, or from a kept volume or image of this
    name.

    Set it back. Deleting the object and creating it again destroys the machine's disks.
    """
    NAME_CONFLICT = Stalled("NameConflict")
    """Someone else's Secret, Service, EndpointSlice or VirtualMachine has the wanted name.

    Delete that, or rename the object.
    """
    UNSUPPORTED = Stalled("Unsupported")
    """The provider cannot do what a field or an object asks.

    Take that back, or use another provider.
    """
    PROFILE_NOT_FOUND = Stalled("ProfileNotFound")
    """The ProviderConfig has no such profile.

    Add it, or correct `profile`.
    """
    USER_DATA_NOT_FOUND = Stalled("UserDataNotFound")
    """The user data Secret is missing, or has not opted in.

    Create it, and run the command in the message.
    """
    USER_DATA_INVALID = Stalled("UserDataInvalid")
    """The key of the user data Secret is missing, too large or not UTF-8.

    Correct the Secret, or `userDataSecretRef`.
    """
    SSH_KEY_INVALID = Stalled("SshKeyInvalid")
    """sshd could not use one of `sshAuthorizedKeys`.

    Copy it again from its `.pub` file.
    """
    WAITING_FOR_STOP = Stalled("WaitingForStop")
    """A change needs a stop, and `resizePolicy` is `WhenStopped`.

    Stop the machine, or set `resizePolicy: Restart`.
    """
    NOT_MANAGED = Stalled("NotManaged")
    """There is something to do, but the VirtualMachine is `Observe` or `Paused`.

    Set `management: Full`, or make the spec match the machine.
    """
    MANY_MACHINES_MISSING = Stalled("ManyMachinesMissing")
    """Three or more machines went missing together, which points to a fault of the provider. Their
    deletion waits, and for ten minutes no new machine is made.

    Repair the provider, or the rights of its credentials. If the machine is gone for good, set
    `deletionPolicy: Orphan` and delete the object.
    """
    MACHINE_GONE = Stalled("MachineGone")
    """The machine is gone from the provider, and may not be recreated.

    Bring it back, or for an empty one set `missingPolicy: Recreate` without `deletionProtection`.
    If the message names a later object's machine, delete the object and apply the newer manifest.
    """
    ADOPT_NOT_FOUND = Stalled("AdoptNotFound")
    """The provider has no machine with the id in `adopt.id`.

    Correct `adopt.id`, or use `vmoperator import`.
    """
    ADOPT_REFUSED = Stalled("AdoptRefused")
    """The machine to adopt has another object's ownership tags, or its image or zone differs from
    the spec's. Or the ClusterProviderConfig lacks `allowAdopt`.

    Correct the spec, ask for `allowAdopt`, or release the machine by deleting the other object with
    `deletionPolicy: Orphan`.
    """
    DELETION_PROTECTED = Stalled("DeletionProtected")
    """The object was deleted while protected, or a pool has to delete a protected member.

    Set `deletionProtection: false`. To keep the machine, set `deletionPolicy: Orphan` in the same
    edit.
    """
    VIRTUAL_MACHINE_NOT_FOUND = Stalled("VirtualMachineNotFound")
    """The snapshot, restore or image has no VirtualMachine.

    Create it, or delete the object.
    """
    SNAPSHOT_FAILED = Stalled("SnapshotFailed")
    """The provider could not take the snapshot.

    Delete the object, and create another.
    """
    SNAPSHOT_LOST = Stalled("SnapshotLost")
    """The snapshot was deleted at the provider, or went with its machine.

    Delete the object.
    """
    SNAPSHOT_NOT_FOUND = Stalled("SnapshotNotFound")
    """The restore names no existing VirtualMachineSnapshot.

    Create it, or delete the restore.
    """
    SNAPSHOT_UNUSABLE = Stalled("SnapshotUnusable")
    """The restore's snapshot is `Failed` or `Lost`.

    Delete the restore, and restore another snapshot.
    """
    RESTORE_NAME_USED = Stalled("RestoreNameUsed")
    """This name has run on the machine, with another snapshot.

    Create the restore under another name.
    """
    RESTORE_OUTDATED = Stalled("RestoreOutdated")
    """The restore came back from a backup, was applied together with a snapshot that already
    existed, or could not begin within an hour.

    If you still want to roll back, delete it and create it again.
    """
    VOLUME_NOT_FOUND = Stalled("VolumeNotFound")
    """A `volumeRef` names nothing that exists.

    Create the volume, or correct the name.
    """
    VOLUME_UNUSABLE = Stalled("VolumeUnusable")
    """The volume is stalled, is being deleted, or is in another zone or at another provider.

    Follow the message.
    """
    VOLUME_IN_USE = Stalled("VolumeInUse")
    """Another machine has the volume; or the volume's deletion waits because it is attached.

    Remove it from that VirtualMachine's `volumes`, or delete that.
    """
    VOLUME_FAILED = Stalled("VolumeFailed")
    """The provider reports the volume as failed.

    Repair it there. Or delete the object with `deletionPolicy: Delete`, which destroys what is
    left, and create it again.
    """
    VOLUME_LOST = Stalled("VolumeLost")
    """The volume is gone from the provider.

    Bring it back, or create the object again, with a `source` if there is a backup.
    """
    MANY_VOLUMES_MISSING = Stalled("ManyVolumesMissing")
    """Three or more volumes went missing together, which points to a fault of the provider.

    Repair the provider, or the rights of its credentials. If the volume is gone for good, set
    `deletionPolicy: Retain` and delete the object.
    """
    IMAGE_NOT_FOUND = Stalled("ImageNotFound")
    """An `imageRef` names nothing that exists, or no image was kept under this object's name.

    Create the image, or correct the name.
    """
    IMAGE_UNUSABLE = Stalled("ImageUnusable")
    """The image is stalled or at another provider, lacks the disk, or is larger than the volume.

    Follow the message.
    """
    IMAGE_IN_USE = Stalled("ImageInUse")
    """The image's deletion waits. A machine or a volume is yet to be filled from it, or a pool or a
    machine with `missingPolicy: Recreate` names it.

    Let those objects be made, or delete them.
    """
    IMAGE_FAILED = Stalled("ImageFailed")
    """The provider could not make the copy.

    Delete the object, and create another.
    """
    IMAGE_INCOMPLETE = Stalled("ImageIncomplete")
    """The copy lacks a volume, which was detached just before it was made. A schedule does not
    count it as a good one.

    Make another image. The disks in `status.disks` can still be used, through a machine's
    `imageRef` or a volume's `source`.
    """
    IMAGE_LOST = Stalled("ImageLost")
    """The image is gone from the provider.

    Delete the object.
    """
    MANY_IMAGES_MISSING = Stalled("ManyImagesMissing")
    """Three or more images went missing together, which points to a fault of the provider.

    Repair the provider, or the rights of its credentials. If the image is gone for good, set
    `deletionPolicy: Retain` and delete the object.
    """
    REBUILD_BLOCKED = Stalled("RebuildBlocked")
    """A rebuild is due, but the machine is protected or has snapshots, or the object comes from a
    backup that is older than the last rebuild. Other changes go ahead.

    Take the change back, or follow the message, which destroys the root disk.
    """
    RENAME_REFUSED = Stalled("RenameRefused")
    """There is no machine of the name in `renamedFrom`. Or its object is paused, only observed, a
    pool's member, or protected while the new one is not. Or deleting this object would complete a
    rename that was reverted.

    Correct the name, or follow the message. To undo a rename, rename the object back.
    """
    RENAMED = Stalled("Renamed")
    """Another object has taken the machine over.

    Delete this one, which touches nothing.
    """
    TOO_FEW_REPLICAS = Stalled("TooFewReplicas")
    """Members of an earlier pool of this name have an index beyond `replicas`.

    Raise `replicas`, or delete them, which destroys their machines.
    """
    MEMBER_STALLED = Stalled("MemberStalled")
    """A member of the pool is stalled. If that member is in the current rollout batch, the rollout
    halts.

    Follow the member's message, or revert the template.
    """
    MUTATED_BY_ADMISSION = Stalled("MutatedByAdmission")
    """A mutating webhook or policy changes what the pool writes, so a member can never match the
    template.

    Put the same value into the template, or exempt the members from that webhook.
    """
    REPLACEMENT_NEEDED = Stalled("ReplacementNeeded")
    """The members in `status.outOfDate` cannot follow the template in place.

    Set `replacePolicy: Replace` or delete them one by one, which destroys their disks; or revert
    the template.
    """
    LAST_SNAPSHOT_STALLED = Stalled("LastSnapshotStalled")
    """The schedule's newest snapshot or image is stalled, or so late that times are skipped.

    See that snapshot's reason. The next good one clears this.
    """


READY = frozenset(reason for reason in Reason if reason.state is Ready)
PROGRESS = frozenset(reason for reason in Reason if reason.state is Progressing)
STALLED = frozenset(reason for reason in Reason if reason.state is Stalled)
OUTAGES = frozenset(
    {
        Reason.PROVIDER_UNREACHABLE,
        Reason.PROVIDER_ERROR,
        Reason.PROVIDER_THROTTLED,
        Reason.INVALID_REPLY,
    }
)
MISSING = frozenset(
    {
        Reason.MACHINE_NOT_VISIBLE,
        Reason.MACHINE_MISSING,
        Reason.MANY_MACHINES_MISSING,
        Reason.SNAPSHOT_MISSING,
        Reason.VOLUME_MISSING,
        Reason.MANY_VOLUMES_MISSING,
        Reason.IMAGE_MISSING,
        Reason.MANY_IMAGES_MISSING,
    }
)
"""Reads do not show it, and it may well still exist."""
NO_ADDRESS = frozenset({Reason.ADDRESS_IN_USE, Reason.RANGE_FULL, Reason.RANGE_CONFLICT})
OVER_LIMITS = NO_ADDRESS | {Reason.QUOTA_EXCEEDED, Reason.NAMESPACE_NOT_ALLOWED, Reason.NOT_OFFERED}
"""Its config refuses to make, grow or rewire the machine. What exists keeps running."""
