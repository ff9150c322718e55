openapi: 3.1.0
info:
  title: VMOperator provider protocol
  version: "1"
  description: >-
    What a service implements so that VMOperator can manage its machines. A client ignores the
    reply fields and capabilities that it does not know.
security: [{}, {bearer: []}]

paths:
  /healthz:
    get:
      operationId: health
      summary: Say that the service is up
      security: []
      responses:
        "200":
          description: It is up.
          content: {application/json: {schema: {type: object}}}

  /openapi.json:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses:
        "200":
          description: The document.
          content: {application/json: {schema: {type: object}}}

  /v1/info:
    parameters: [$ref: "#/components/parameters/ExpectedSite"]
    get:
      operationId: info
      summary: Describe the provider
      responses:
        "200":
          description: The provider.
          content: {application/json: {schema: {$ref: "#/components/schemas/Info"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms:
    parameters: [$ref: "#/components/parameters/ExpectedSite"]
    get:
      operationId: list
      summary: List machines
      description: >-
        A machine that exists throughout a paged listing appears exactly once, even if others are
        created or deleted meanwhile. Machines in Deleting are listed; deleted ones are not.
        So an offset will not do as a cursor.
        A listing may lag by the consistency window. A page may be short, and must be if it would
        pass 8 MiB.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Tag"
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: create
      summary: Create a machine, at most once for each key
      description: >-
        A rejection uses up no key. Store the key, the machine and its tags in one transaction, and
        never forget a key: that keeps a retry or a late request from making a second machine.
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Create"}}}
      responses:
        "200":
          description: The key is known. This is its machine, whatever the body, even an invalid one.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "201":
          description: A new machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409":
          description: >-
            The image that imageId names is still Creating.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "410": {$ref: "#/components/responses/KeySpent"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/dry-runs:
    parameters: [$ref: "#/components/parameters/ExpectedSite"]
    post:
      operationId: dryRun
      summary: Say whether a create would be accepted, and change nothing
      description: >-
        Needs the capability dryRun. It is refused as the create would be. A client asks before it
        deletes the machine that the new one replaces, so the one with the same name and the same
        tags vmoperator-cluster, vmoperator-namespace and vmoperator-name counts as gone.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Create"}}}
      responses:
        "200":
          description: Nothing is known to stand in the create's way.
          content:
            application/json:
              schema: {type: object, required: [site], properties: {site: {type: string}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409":
          description: >-
            The image that imageId names is still Creating.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    get:
      operationId: get
      summary: Read a machine
      description: >-
        A new machine may be missing for the consistency window. A read that finds one is current.
      responses:
        "200":
          description: The machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: update
      summary: Change size, disks, networks, power or tags
      description: >-
        Tags change at once, in any phase but Deleting, and leave the phase alone. All else goes
        through Updating, and shows when that ends. Asking for the present state changes nothing,
        and neither does a refused request. Validation comes before conflicts. No change is sent to
        a machine in Updating, so if one must wait for long, keep the phase and answer Busy to it.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}
      responses:
        "200":
          description: The machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: >-
            Busy: more than tags was given in Provisioning or Updating, or anything in Deleting.
            MustBeStopped: other networks for a running machine, or another size without liveResize.
            TagMismatch: ifTags does not hold.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, MustBeStopped, TagMismatch, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: delete
      summary: Delete a machine, with its disks and snapshots
      description: >-
        It works in any phase, and may be repeated until the machine is gone. Its volumes are
        detached and kept.
      responses:
        "202":
          description: The machine, in Deleting.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: >-
            The deletion would spoil an image that is being made of the machine.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        default: {$ref: "#/components/responses/Problem"}

  /v1/creates/{key}:
    parameters:
      - {name: key, in: path, required: true, schema: {$ref: "#/components/schemas/Key"}}
      - $ref: "#/components/parameters/ExpectedSite"
    delete:
      operationId: cancel
      summary: Cancel a create whose fate is unknown
      description: >-
        Uses up the key for ever, also an unknown one. If the key has a machine that still carries
        all the given tags, starts deleting it.
      parameters: [$ref: "#/components/parameters/Tag"]
      responses:
        "200":
          description: The key is used up.
          content: {application/json: {schema: {$ref: "#/components/schemas/Cancelled"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409":
          description: >-
            The deletion would spoil an image that is being made of the machine.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/snapshots:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    get:
      operationId: listSnapshots
      summary: List a machine's snapshots
      description: Paged and filtered like machines.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Tag"
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotPage"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: snapshot
      summary: Take a snapshot of the root and data disks, at most once for each key
      description: Keys are remembered for as long as the machine lives. A refusal uses up no key.
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewSnapshot"}}}
      responses:
        "200":
          description: The key has a snapshot, whatever the body. This is the machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "201":
          description: The machine, with the new snapshot.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: The machine is in transition, or has 100 snapshots.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, TooManySnapshots, SiteMismatch]}}
        "410":
          description: The key was cancelled, or its snapshot is gone. The machine comes along.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                required: [machine]
                properties:
                  code: {const: KeySpent}
                  machine: {$ref: "#/components/schemas/Machine"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/snapshots/{snapshot}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - {name: snapshot, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    delete:
      operationId: deleteSnapshot
      summary: Delete a snapshot
      description: It may be repeated, also when the snapshot is gone.
      responses:
        "200":
          description: The machine, with the snapshot in Deleting or without it.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/snapshots/{snapshot}/restore:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - {name: snapshot, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    post:
      operationId: restore
      summary: Roll a stopped machine back, at most once for each name
      description: >-
        The machine goes through Updating to Stopped, and the name joins its restores when that
        ends. It keeps its id, tags, snapshots and earlier restores; its sizes and interfaces may go
        back. A name that is known, finished or not, changes nothing, in any phase and whatever the
        snapshot. Otherwise a snapshot that is unknown, Deleting or Failed gets 422.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Restore"}}}
      responses:
        "200":
          description: The machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: The machine is not Stopped, or the snapshot is still Creating.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, MustBeStopped, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/creates/{key}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - {name: key, in: path, required: true, schema: {$ref: "#/components/schemas/Key"}}
      - $ref: "#/components/parameters/ExpectedSite"
    delete:
      operationId: cancelSnapshot
      summary: Cancel a snapshot whose fate is unknown
      description: >-
        Uses up the key, also an unknown one. If the key has a snapshot that still carries all the
        given tags, starts deleting it.
      parameters: [$ref: "#/components/parameters/Tag"]
      responses:
        "200":
          description: The key is used up. This is the machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/volumes/{volume}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - {name: volume, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    put:
      operationId: attach
      summary: Attach a volume
      description: >-
        Needs the capability volumes. If the machine has the volume already, nothing changes. A
        volume that is unknown, Deleting, Failed or in another zone gets 422, and so does the name
        of a data disk. A volume is never attached to two machines, even by concurrent requests.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Attach"}}}
      responses:
        "200":
          description: The machine, with the volume or in Updating until it has it.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: >-
            Busy: another machine has the volume, another volume has the name, or the machine or the
            volume is in transition. MustBeStopped: the machine runs, and there is no liveAttach.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, MustBeStopped, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: detach
      summary: Detach a volume, and keep it
      description: If this machine does not have the volume, nothing changes.
      responses:
        "200":
          description: The machine, which shows the volume until its guest can no longer write to it.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: >-
            The machine is in transition, or runs and there is no liveAttach.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, MustBeStopped, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/rebuild:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    post:
      operationId: rebuild
      summary: Give a stopped machine a new root disk and a new first boot
      description: >-
        Needs the capability rebuild. The machine goes through Updating to Stopped, and keeps its
        id, addresses, size, data disks, volumes and other tags. The old root disk goes, and the
        tags change, only once the new one is in place. If ifTags does not hold, the request is a
        repeat or is late, and changes nothing. Each try of one rebuild has the same key: finish an
        interrupted one when its key comes again, and discard its remains when another key comes.
        A repeat gets 200 in any phase, and an image that cannot be used gets 422 before any 409.
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Rebuild"}}}
      responses:
        "200":
          description: The machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: >-
            Busy: the machine has snapshots, or it or the image is in transition.
            MustBeStopped: the machine is not Stopped.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, MustBeStopped, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/console-log:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    get:
      operationId: consoleLog
      summary: Read the end of what a machine wrote to its console
      description: >-
        Needs the capability consoleLog. It works whether the machine runs or not. A machine that
        keeps no log gets 422.
      responses:
        "200":
          description: The last 64 KiB. A client drops whatever comes before those.
          content:
            application/json:
              schema:
                type: object
                required: [output]
                properties: {output: {type: string, contentEncoding: base64}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/vms/{id}/console:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    get:
      operationId: console
      summary: Open a machine's serial line, as a WebSocket
      description: >-
        Needs the capability console. A machine that does not run, or has no serial line, gets 422.
      responses:
        "101":
          description: >-
            Binary messages of up to 64 KiB carry the line's bytes, in both directions. The provider
            answers pings, and closes the WebSocket when the machine stops.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409":
          description: Someone else has the console.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/volumes:
    parameters: [$ref: "#/components/parameters/ExpectedSite"]
    get:
      operationId: listVolumes
      summary: List volumes
      description: Paged and filtered like machines. All routes below /v1/volumes need the capability volumes.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Tag"
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/VolumePage"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: createVolume
      summary: Create a volume, at most once for each key
      description: >-
        It is empty, or a full copy of one disk of an image, which needs the capability images.
        It ends as Ready or Failed with no further request. A refusal uses up no key.
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewVolume"}}}
      responses:
        "200":
          description: The key is known. This is its volume, whatever the body.
          content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
        "201":
          description: A new volume.
          content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409":
          description: >-
            The image is still Creating.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "410": {$ref: "#/components/responses/KeySpent"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/volumes/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    get:
      operationId: getVolume
      summary: Read a volume
      responses:
        "200":
          description: The volume.
          content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/VolumeNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: updateVolume
      summary: Grow a volume or change its tags
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/VolumeUpdate"}}}
      responses:
        "200":
          description: The volume.
          content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/VolumeNotFound"}
        "409":
          description: >-
            Busy: it is Deleting, or is to grow while Creating. TagMismatch: ifTags does not hold.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, TagMismatch, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteVolume
      summary: Delete a volume
      description: It works in any phase, and may be repeated until the volume is gone.
      responses:
        "202":
          description: The volume, in Deleting.
          content: {application/json: {schema: {$ref: "#/components/schemas/Volume"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/VolumeNotFound"}
        "409":
          description: >-
            The volume is attached.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/volumes/creates/{key}:
    parameters:
      - {name: key, in: path, required: true, schema: {$ref: "#/components/schemas/Key"}}
      - $ref: "#/components/parameters/ExpectedSite"
    delete:
      operationId: cancelVolume
      summary: Cancel a volume whose fate is unknown
      description: >-
        Uses up the key for ever, also an unknown one. If the key has a volume that still carries
        all the given tags, starts deleting it.
      parameters: [$ref: "#/components/parameters/Tag"]
      responses:
        "200":
          description: The key is used up.
          content: {application/json: {schema: {$ref: "#/components/schemas/VolumeCancelled"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409":
          description: >-
            The volume is attached.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/images:
    parameters: [$ref: "#/components/parameters/ExpectedSite"]
    get:
      operationId: listImages
      summary: List images
      description: Paged and filtered like machines. All routes below /v1/images need the capability images.
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Tag"
        - $ref: "#/components/parameters/Id"
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/ImagePage"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: createImage
      summary: Create an image, at most once for each key
      description: >-
        It is a full copy of a running or stopped machine's root disk, data disks and volumes at one
        instant. A machine that is unknown, Deleting or Failed gets 422.
        It ends as Ready or Failed with no further request. A refusal uses up no key.
      parameters: [$ref: "#/components/parameters/IdempotencyKey"]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewImage"}}}
      responses:
        "200":
          description: The key is known. This is its image, whatever the body.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
        "201":
          description: A new image.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409":
          description: >-
            The machine is Provisioning or Updating.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "410": {$ref: "#/components/responses/KeySpent"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/images/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
      - $ref: "#/components/parameters/ExpectedSite"
    get:
      operationId: getImage
      summary: Read an image
      responses:
        "200":
          description: The image.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/ImageNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: updateImage
      summary: Change an image's tags
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Retag"}}}
      responses:
        "200":
          description: The image.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/ImageNotFound"}
        "409":
          description: >-
            Busy: it is Deleting. TagMismatch: ifTags does not hold.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, TagMismatch, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteImage
      summary: Delete an image
      description: It works in any phase, and may be repeated until the image is gone.
      responses:
        "202":
          description: The image, in Deleting.
          content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/ImageNotFound"}
        "409":
          description: >-
            A machine or a volume still depends on the image.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/images/creates/{key}:
    parameters:
      - {name: key, in: path, required: true, schema: {$ref: "#/components/schemas/Key"}}
      - $ref: "#/components/parameters/ExpectedSite"
    delete:
      operationId: cancelImage
      summary: Cancel an image whose fate is unknown
      description: >-
        Uses up the key for ever, also an unknown one. If the key has an image that still carries
        all the given tags, starts deleting it.
      parameters: [$ref: "#/components/parameters/Tag"]
      responses:
        "200":
          description: The key is used up.
          content: {application/json: {schema: {$ref: "#/components/schemas/ImageCancelled"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409":
          description: >-
            A machine or a volume still depends on the image.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}

  parameters:
    ExpectedSite:
      name: Expected-Site
      in: header
      description: The site that the client means, as percent-encoded UTF-8.
      schema: {type: string}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      required: true
      description: Makes the request safe to repeat. Each type of resource has its own keys.
      schema: {$ref: "#/components/schemas/Key"}
    Limit:
      name: limit
      in: query
      description: The most items in a page. More than 1000 counts as 1000.
      schema: {type: integer, minimum: 1, default: 500}
    Cursor:
      name: cursor
      in: query
      description: The `next` of the page before, sent with the same filters.
      schema: {type: string}
    Id:
      name: id
      in: query
      description: Only these. Unknown ids are absent. A provider must accept 100.
      schema: {type: array, items: {type: string}}
    Tag:
      name: tag
      in: query
      description: key=value, split at the first equals sign. All must match.
      schema: {type: array, items: {type: string, pattern: "="}}

  responses:
    BadRequest:
      description: A header, a parameter or the JSON syntax is wrong.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Unauthorized:
      description: The bearer token is missing or wrong.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    MachineNotFound:
      description: The machine is gone, or was never known.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties: {code: {const: MachineNotFound}}
    KeySpent:
      description: What the key made is deleted, or the key was cancelled.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem", properties: {code: {const: KeySpent}}}
    VolumeNotFound:
      description: The volume is gone, or was never known.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties: {code: {const: VolumeNotFound}}
    ImageNotFound:
      description: The image is gone, or was never known.
      content:
        application/problem+json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties: {code: {const: ImageNotFound}}
    SiteMismatch:
      description: Expected-Site names another site. Nothing happened.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem", properties: {code: {const: SiteMismatch}}}
    Invalid:
      description: The provider will never accept this body. The detail says why.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Problem:
      description: Any other error. 429 and 5xx are transient.
      headers:
        Retry-After: {schema: {type: string}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Key: {type: string, pattern: "^[ -~]{1,255}$"}
    PowerState: {enum: [Running, Stopped]}
    Tags: {type: object, additionalProperties: {type: string}}
    Next:
      type: [string, "null"]
      pattern: "^[A-Za-z0-9._~-]+$"
      description: The cursor of the next page, or null on the last.
    DataDisks:
      type: array
      items:
        type: object
        required: [name, sizeMiB]
        properties:
          name: {type: string, minLength: 1}
          sizeMiB: {type: integer, minimum: 1}
    Networks:
      type: array
      description: The interfaces in order, exactly as they were asked for.
      items:
        type: object
        required: [network]
        properties:
          network: {type: string, minLength: 1}
          address:
            type: string
            description: Needs staticAddresses. Without an address the interface uses DHCP.
            examples: [192.0.2.10/24]
          gateway: {type: string, examples: [192.0.2.1]}
          ipv6Address:
            type: string
            description: Needs dualStack. A static IPv6 address beside an IPv4 one in address.
            examples: ["2001:db8::10/64"]
          ipv6Gateway: {type: string, description: Needs dualStack., examples: ["2001:db8::1"]}
          nameservers:
            type: array
            items: {type: string, examples: [192.0.2.53]}
            description: Needs dualStack. For static addresses. A machine need not show them.
    Snapshot:
      type: object
      required: [id, phase, tags]
      properties:
        id: {type: string, minLength: 1, description: Opaque and never reused.}
        phase: {enum: [Creating, Ready, Deleting, Failed]}
        message: {type: string, description: Why it is Failed.}
        tags: {$ref: "#/components/schemas/Tags"}
    Info:
      type: object
      required: [site, capabilities, consistencyWindowSeconds]
      properties:
        site:
          type: string
          minLength: 1
          description: >-
            The stable identity of the back end. Keep it when the endpoint moves, and change it when
            the endpoint serves another set of machines.
        capabilities:
          type: array
          items: {type: string}
          description: >-
            Any of liveResize, disk, dataDisks, networks, staticAddresses, rewire, zone, profile,
            sshAuthorizedKeys, userData, snapshots, dryRun, volumes, liveAttach,
            snapshotsWithVolumes, images, rebuild, dualStack, consoleLog and console. A client
            uses only what is listed.
        consistencyWindowSeconds:
          type: number
          minimum: 0
          description: >-
            How long a new resource may be missing from get and list, and how far a list may lag.
        volumesNeedZone:
          type: boolean
          default: false
          description: A volume's zone is fixed when it is made, so each create must name one.
        bootsAtCreate:
          type: boolean
          default: false
          description: >-
            A new machine boots even if its powerState is Stopped. Otherwise one that is to have
            volumes is ordered Stopped, and is started once they are attached.
    Machine:
      type: object
      required: [id, phase, image, cpu, memoryMiB, addresses, tags]
      properties:
        id: {type: string, minLength: 1, description: Opaque and never reused.}
        name: {type: string}
        phase: {enum: [Provisioning, Running, Stopped, Updating, Deleting, Failed]}
        message: {type: string, description: "Why it is Failed, or why its last start fell back to Stopped."}
        image: {type: string, description: "As the create or the last rebuild sent it, and empty for an imageId."}
        cpu: {type: integer, minimum: 1}
        memoryMiB: {type: integer, minimum: 1}
        addresses:
          type: array
          items:
            type: object
            required: [type, address]
            properties:
              type: {type: string, examples: [InternalIP]}
              address: {type: string, examples: [192.0.2.10]}
        tags: {$ref: "#/components/schemas/Tags"}
        zone: {type: string}
        diskMiB: {type: integer, minimum: 1, description: The root disk.}
        dataDisks: {$ref: "#/components/schemas/DataDisks"}
        networks: {$ref: "#/components/schemas/Networks"}
        snapshots: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Snapshot"}}
        restores:
          type: array
          items: {type: string}
          description: The names of all the restores that have finished.
        volumes:
          type: array
          description: The attached volumes, which are not among dataDisks.
          items:
            type: object
            required: [name, volumeId]
            properties:
              name: {type: string, minLength: 1}
              volumeId: {type: string, minLength: 1}
        progress: {$ref: "#/components/schemas/Progress"}
        guestAlive:
          type: boolean
          description: >-
            Whether the guest has shown a sign of life since the machine was last started. Never
            true for a stopped machine. A declared address is no sign, and neither is what the
            firmware does. Leave it out if you cannot tell.
        transition: {enum: [Starting, Stopping], description: What a machine in Updating is doing.}
        stopDeadline:
          type: string
          format: date-time
          description: When the power is to be cut, from a stop until the machine has stopped.
        hostKeys:
          type: array
          items: {type: string, examples: [ssh-ed25519 AAAA...]}
          description: >-
            The public SSH host keys of the present root disk, from a channel that the provider
            vouches for, and never from the network. Drop them at a rebuild, and give a machine none
            of its image's source. A client keeps the first whole key of each type.
    Page:
      type: object
      required: [items, next]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Machine"}}
        next: {$ref: "#/components/schemas/Next"}
    SnapshotPage:
      type: object
      required: [items, next]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
        next: {$ref: "#/components/schemas/Next"}
    Create:
      $ref: "#/components/schemas/RootDisk"
      required: [cpu, memoryMiB]
      properties:
        name: {type: string}
        cpu: {type: integer, minimum: 1}
        memoryMiB: {type: integer, minimum: 1}
        powerState: {$ref: "#/components/schemas/PowerState", default: Running}
        tags: {$ref: "#/components/schemas/Tags"}
        zone: {type: string, minLength: 1}
        profile: {type: object, description: Settings of the provider's own.}
        dataDisks: {$ref: "#/components/schemas/DataDisks"}
        networks: {$ref: "#/components/schemas/Networks"}
    Update:
      $ref: "#/components/schemas/Retag"
      properties:
        cpu: {type: integer, minimum: 1}
        memoryMiB: {type: integer, minimum: 1}
        powerState: {$ref: "#/components/schemas/PowerState"}
        stopTimeoutSeconds:
          type: number
          minimum: 0
          description: With powerState Stopped, how long the guest has before its power is cut.
        diskMiB: {type: integer, minimum: 1, description: Less than the present size gets 422.}
        dataDisks:
          $ref: "#/components/schemas/DataDisks"
          description: Grown or added by name; others stay. Less than the present size gets 422.
        networks:
          $ref: "#/components/schemas/Networks"
          description: Replaces the interfaces of a stopped machine. Needs rewire.
    NewSnapshot:
      type: object
      properties:
        tags: {$ref: "#/components/schemas/Tags"}
    Restore:
      type: object
      required: [name]
      properties:
        name: {type: string, minLength: 1, maxLength: 1024}
    Cancelled:
      type: object
      required: [site, machine]
      properties:
        site: {type: string}
        machine:
          description: The machine being deleted, until it is gone. Otherwise null.
          oneOf: [$ref: "#/components/schemas/Machine", type: "null"]
    Retag:
      type: object
      properties:
        tags:
          type: object
          additionalProperties: {type: [string, "null"]}
          description: Merged in. Null removes a tag, and other tags stay.
        ifTags:
          type: object
          additionalProperties: {type: [string, "null"]}
          description: >-
            Change nothing unless these tags have these values, or are absent if null. Check that
            and make the change in one transaction.
    RootDisk:
      type: object
      oneOf: [required: [image], required: [imageId]]
      properties:
        image: {type: string, minLength: 1}
        imageId:
          type: string
          description: >-
            One of /v1/images, which needs the capability images. It fills the root disk, and in a
            create the data disks of the same names. A disk is as large as asked for, or as its
            copy if that is larger. An image that is unknown, Deleting or Failed gets 422. The
            machine has a new identity and first boot, and none of the source's tags or volumes.
        diskMiB: {type: integer, minimum: 1}
        sshAuthorizedKeys: {type: array, items: {type: string}}
        userData: {type: string, description: For the first boot. Never returned or quoted.}
    Rebuild:
      allOf: [$ref: "#/components/schemas/RootDisk", $ref: "#/components/schemas/Retag"]
    Attach:
      type: object
      required: [name]
      properties:
        name: {type: string, minLength: 1, description: What the guest finds the volume by.}
    Progress:
      type: integer
      minimum: 0
      maximum: 100
      description: How many percent of a copy are done, if that is known.
    Volume:
      type: object
      required: [id, phase, sizeMiB, tags]
      properties:
        id: {type: string, minLength: 1, description: Opaque and never reused.}
        name: {type: string}
        phase: {enum: [Creating, Ready, Deleting, Failed]}
        message: {type: string, description: Why it is Failed.}
        progress: {$ref: "#/components/schemas/Progress"}
        tags: {$ref: "#/components/schemas/Tags"}
        sizeMiB: {type: integer, minimum: 1}
        zone: {type: string, description: Only machines in this zone can have it.}
        attachedTo: {type: string, description: "The id of the machine that has it, whoever attached it."}
    NewVolume:
      type: object
      required: [sizeMiB]
      properties:
        name: {type: string}
        sizeMiB: {type: integer, minimum: 1}
        tags: {$ref: "#/components/schemas/Tags"}
        zone: {type: string, minLength: 1, description: Needs the capability zone.}
        source:
          type: object
          description: One of an image's disks, which must be no larger than sizeMiB.
          required: [imageId, disk]
          properties:
            imageId: {type: string}
            disk: {type: string}
    VolumeUpdate:
      $ref: "#/components/schemas/Retag"
      properties:
        sizeMiB:
          type: integer
          minimum: 1
          description: It grows while Ready, attached or not. Less than the present size gets 422.
    Image:
      type: object
      required: [id, phase, tags]
      properties:
        id: {type: string, minLength: 1, description: Opaque and never reused.}
        name: {type: string}
        phase: {enum: [Creating, Ready, Deleting, Failed]}
        message: {type: string, description: Why it is Failed.}
        progress: {$ref: "#/components/schemas/Progress"}
        tags: {$ref: "#/components/schemas/Tags"}
        diskMiB: {type: integer, minimum: 1, description: "The root disk. Give it once it is known."}
        disks:
          $ref: "#/components/schemas/DataDisks"
          description: >-
            The data disks and volumes, by the names that they had in the machine. A Ready image must
            list them all, or the operator reports it as Incomplete.
        consistency:
          enum: [CrashConsistent, Quiesced, Stopped]
          default: CrashConsistent
          description: Quiesced only if the guest's file systems were frozen.
    NewImage:
      type: object
      required: [machineId]
      properties:
        name: {type: string}
        machineId: {type: string}
        tags: {$ref: "#/components/schemas/Tags"}
    VolumePage:
      type: object
      required: [items, next]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Volume"}}
        next: {$ref: "#/components/schemas/Next"}
    VolumeCancelled:
      type: object
      required: [site, volume]
      properties:
        site: {type: string}
        volume:
          description: The volume being deleted, until it is gone. Otherwise null.
          oneOf: [$ref: "#/components/schemas/Volume", type: "null"]
    ImagePage:
      type: object
      required: [items, next]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Image"}}
        next: {$ref: "#/components/schemas/Next"}
    ImageCancelled:
      type: object
      required: [site, image]
      properties:
        site: {type: string}
        image:
          description: The image being deleted, until it is gone. Otherwise null.
          oneOf: [$ref: "#/components/schemas/Image", type: "null"]
    Problem:
      type: object
      description: An RFC 9457 problem document.
      required: [title, status, detail, code, site]
      properties:
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        code: {type: string}
        site: {type: string}
