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
        A listing may lag by the consistency window.
      parameters:
        - name: limit
          in: query
          description: The most items in a page. More than 1000 counts as 1000.
          schema: {type: integer, minimum: 1, default: 500}
        - name: cursor
          in: query
          description: The `next` of the page before, sent with the same filters.
          schema: {type: string}
        - $ref: "#/components/parameters/Tag"
        - name: id
          in: query
          description: Only these machines. Unknown ids are absent. A provider must accept 100.
          schema: {type: array, items: {type: string}}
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
      description: A rejection uses up no key. The tags are on the machine from its first moment.
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          schema: {$ref: "#/components/schemas/Key"}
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
        "409": {$ref: "#/components/responses/SiteMismatch"}
        "410":
          description: The key's machine is deleted, or the key was cancelled.
          content:
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem", properties: {code: {const: KeySpent}}}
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
      summary: Change size, power or tags
      description: >-
        Tags change at once, in any phase but Deleting, and leave the phase alone. Power and size go
        through Updating, and the new size shows when that ends. Asking for the present state
        changes nothing, and neither does a refused request. Validation comes before conflicts.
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
            Busy: power or size was given in Provisioning or Updating, or anything in Deleting.
            MustBeStopped: the machine is running and the provider lacks liveResize.
          content:
            application/problem+json:
              schema:
                $ref: "#/components/schemas/Problem"
                properties: {code: {enum: [Busy, MustBeStopped, SiteMismatch]}}
        "422": {$ref: "#/components/responses/Invalid"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: delete
      summary: Delete a machine
      description: It works in any phase, and may be repeated until the machine is gone.
      responses:
        "202":
          description: The machine, in Deleting.
          content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/MachineNotFound"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/creates/{key}:
    parameters:
      - {name: key, in: path, required: true, schema: {$ref: "#/components/schemas/Key"}}
      - $ref: "#/components/parameters/ExpectedSite"
    delete:
      operationId: cancel
      summary: Cancel a create whose fate is unknown
      description: >-
        Spends the key for ever, also an unknown one. If the key has a machine that still carries
        all the given tags, starts deleting it.
      parameters: [$ref: "#/components/parameters/Tag"]
      responses:
        "200":
          description: The key is spent.
          content: {application/json: {schema: {$ref: "#/components/schemas/Cancelled"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/SiteMismatch"}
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
    Info:
      type: object
      required: [site, capabilities, consistencyWindowSeconds]
      properties:
        site:
          type: string
          minLength: 1
          description: The stable identity of the back end, the same at any endpoint.
        capabilities:
          type: array
          items: {type: string}
          description: With liveResize, a running machine can be resized.
        consistencyWindowSeconds:
          type: number
          minimum: 0
          description: >-
            How long a new machine may be missing from get and list, and how far a list may lag.
    Machine:
      type: object
      required: [id, phase, image, cpu, memoryMiB, addresses, tags]
      properties:
        id: {type: string, minLength: 1, description: Opaque and never reused.}
        name: {type: string}
        phase: {enum: [Provisioning, Running, Stopped, Updating, Deleting, Failed]}
        message: {type: string, description: Why it is Failed.}
        image: {type: string, description: As it was sent.}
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
    Page:
      type: object
      required: [items, next]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Machine"}}
        next:
          type: [string, "null"]
          pattern: "^[A-Za-z0-9._~-]+$"
          description: The cursor of the next page, or null on the last.
    Create:
      type: object
      required: [image, cpu, memoryMiB]
      properties:
        name: {type: string}
        image: {type: string, minLength: 1}
        cpu: {type: integer, minimum: 1}
        memoryMiB: {type: integer, minimum: 1}
        powerState: {$ref: "#/components/schemas/PowerState", default: Running}
        tags: {$ref: "#/components/schemas/Tags"}
    Update:
      type: object
      properties:
        cpu: {type: integer, minimum: 1}
        memoryMiB: {type: integer, minimum: 1}
        powerState: {$ref: "#/components/schemas/PowerState"}
        tags:
          type: object
          additionalProperties: {type: [string, "null"]}
          description: Merged in. Null removes a tag, and other tags stay.
    Cancelled:
      type: object
      required: [site, machine]
      properties:
        site: {type: string}
        machine:
          description: The machine being deleted, until it is gone. Otherwise null.
          oneOf: [$ref: "#/components/schemas/Machine", type: "null"]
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
