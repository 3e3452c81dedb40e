openapi: 3.0.3
info:
  title: roost
  version: v1
  description: |
    Persistent Linux machines that sleep, rewind and fork.

    This is the API of Fly.io Sprites, where a machine is called a sprite, with
    roost's own routes, fields and parameters beside theirs. `x-roost: true` marks
    the additions. docs/api.md describes the exec protocols, which OpenAPI cannot
    express.
  license:
    name: Apache-2.0
servers:
  - url: http://127.0.0.1:7700
security:
  - token: []
tags:
  - name: server
  - name: machines
  - name: exec
  - name: code
  - name: files
  - name: checkpoints
  - name: services
  - name: ports
  - name: volumes
  - name: connectors
  - name: egress
  - name: networks
  - name: images
  - name: limits
  - name: teams
  - name: journal
  - name: backups
  - name: nodes

paths:
  /healthz:
    get:
      operationId: health
      tags: [server]
      x-roost: true
      summary: Check that the server is serving
      security: []
      responses:
        "200":
          description: It is.
          content:
            application/json:
              schema:
                type: object
                required: [status]
                properties:
                  status: {type: string, enum: [ok]}

  /v1/server:
    get:
      operationId: getServer
      tags: [server]
      x-roost: true
      summary: Describe the server
      responses:
        "200":
          description: The server.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Server"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites:
    post:
      operationId: createMachine
      tags: [machines]
      summary: Create a machine and boot it
      description: The first machine on the image `dev` or `code-interpreter` waits some minutes for that to be built.
      parameters:
        - name: build
          in: query
          x-roost: true
          description: With false, an image that has yet to be built gives 409 and `image_not_built`.
          schema: {type: boolean, default: true}
        - $ref: "#/components/parameters/timing"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewMachine"}
      responses:
        "201": {$ref: "#/components/responses/Machine"}
        "409": {$ref: "#/components/responses/NameTaken"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listMachines
      tags: [machines]
      summary: List machines in order of name, waking none
      parameters:
        - {name: prefix, in: query, description: How the names start., schema: {type: string}}
        - name: max_results
          in: query
          description: The size of a page. 0, or more than 50, means 50.
          schema: {type: integer, minimum: 0, default: 50}
        - name: continuation_token
          in: query
          description: The `next_continuation_token` of the page before.
          schema: {type: string}
        - name: search
          in: query
          x-roost: true
          description: Words, each of which must be in the name, the image or a label, in any case. At most 256 bytes.
          schema: {type: string}
        - name: label
          in: query
          x-roost: true
          description: Labels that a machine must all have.
          schema: {type: array, items: {type: string}}
        - name: state
          in: query
          x-roost: true
          schema: {type: string, enum: [running, paused, hibernated, stopped, unreachable]}
        - name: skip
          in: query
          x-roost: true
          description: How many machines to pass over.
          schema: {type: integer, minimum: 0, default: 0}
        - name: count
          in: query
          x-roost: true
          description: Asks for `matching`.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: |
            One page. The counts cover all of the organization's machines.
            With `Accept: application/x-ndjson`, an endless stream of states.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Counts"
                  - type: object
                    required: [sprites, has_more, org]
                    properties:
                      sprites: {type: array, items: {$ref: "#/components/schemas/Machine"}}
                      has_more: {type: boolean}
                      next_continuation_token: {type: string}
                      org: {$ref: "#/components/schemas/Counts"}
                      matching:
                        type: object
                        x-roost: true
                        description: By state, all the machines that `prefix`, `search` and `label` leave.
                        additionalProperties: {type: integer}
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/StateLine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getMachine
      tags: [machines]
      summary: Describe a machine without waking it
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: updateMachine
      tags: [machines]
      summary: Change a machine's settings; what is left out stays as it is
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                labels:
                  type: array
                  items: {type: string}
                  description: Left out, the labels stay as they are.
                clear_labels: {type: boolean, description: The same as an empty list.}
                url_settings: {$ref: "#/components/schemas/URLSettings"}
                self_forks: {$ref: "#/components/schemas/SelfForks"}
                self_checkpoints: {$ref: "#/components/schemas/SelfCheckpoints"}
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: destroyMachine
      tags: [machines]
      summary: Delete a machine with its disk and checkpoints
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/pause:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: pauseMachine
      tags: [machines]
      x-roost: true
      summary: Freeze a machine in memory until its next use
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/hibernate:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: hibernateMachine
      tags: [machines]
      x-roost: true
      summary: Save a machine's memory to disk until its next use
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/wake:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: wakeMachine
      tags: [machines]
      x-roost: true
      summary: Make a machine run
      parameters:
        - $ref: "#/components/parameters/timing"
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/stop:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: stopMachine
      tags: [machines]
      x-roost: true
      summary: End a machine's processes and keep its disk
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/restart:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: restartMachine
      tags: [machines]
      summary: Stop a machine and boot it from its disk
      responses:
        "200":
          description: The machine, running again.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Machine"
                  - type: object
                    required: [sprite_name, machine_id, message]
                    properties:
                      sprite_name: {type: string}
                      machine_id: {type: string}
                      message: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fork:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: forkMachine
      tags: [machines]
      x-roost: true
      summary: Copy a machine's disk and memory into new machines, all or none
      parameters:
        - $ref: "#/components/parameters/timing"
      requestBody: {$ref: "#/components/requestBodies/Fork"}
      responses:
        "201": {$ref: "#/components/responses/Copies"}
        "409": {$ref: "#/components/responses/NameTaken"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/resize:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: resizeMachine
      x-roost: true
      tags: [machines]
      summary: Change a machine's size; what must wait for a boot is in `pending`
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Size"}
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/policy/privileges:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getPrivileges
      tags: [machines]
      summary: Read the privileges policy
      responses:
        "200":
          description: The policy, which is empty if there is none.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Privileges"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: setPrivileges
      tags: [machines]
      summary: Replace the privileges policy
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Privileges"}
      responses:
        "204": {description: It is in force.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deletePrivileges
      tags: [machines]
      summary: Lift the privileges policy
      responses:
        "204": {description: It is lifted.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/policy/resources:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getResources
      tags: [machines]
      summary: Read the resources policy
      responses:
        "200":
          description: The policy, which is empty if there is none.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Resources"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: setResources
      tags: [machines]
      summary: Replace the resources policy
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Resources"}
      responses:
        "204": {description: It is in force.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteResources
      tags: [machines]
      summary: Lift the resources policy
      responses:
        "204": {description: It is lifted.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/events:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: listEvents
      tags: [machines]
      x-roost: true
      summary: List what happened to a machine unasked, such as crashes
      responses:
        "200":
          description: The latest events, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/exec:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: execOrListSessions
      tags: [exec]
      summary: Run a command over a WebSocket, or without an upgrade list the sessions
      parameters:
        - $ref: "#/components/parameters/cmd"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/env"
        - $ref: "#/components/parameters/dir"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/shell"
        - $ref: "#/components/parameters/own_shell"
        - $ref: "#/components/parameters/stdin"
        - $ref: "#/components/parameters/tty"
        - $ref: "#/components/parameters/rows"
        - $ref: "#/components/parameters/cols"
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/maxRunAfterDisconnect"
        - $ref: "#/components/parameters/detachable"
        - $ref: "#/components/parameters/commandLog"
        - $ref: "#/components/parameters/attachment"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/portEvents"
        - {name: id, in: query, description: Attach to this session and start nothing., schema: {type: string}}
        - {name: session_id, in: query, description: The same as `id`., schema: {type: string}}
        - name: include_exited
          in: query
          x-roost: true
          description: List the ended commands that can still be attached to, as well.
          schema: {type: boolean, default: false}
      responses:
        "101": {$ref: "#/components/responses/Socket"}
        "200":
          description: The sessions. A stopped machine has none, and is not booted.
          content:
            application/json:
              schema:
                type: object
                required: [sessions]
                properties:
                  sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: execOverHTTP
      tags: [exec]
      summary: Run a command over plain HTTP, or start it detached
      parameters:
        - $ref: "#/components/parameters/cmd"
        - $ref: "#/components/parameters/program"
        - $ref: "#/components/parameters/env"
        - $ref: "#/components/parameters/dir"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/shell"
        - $ref: "#/components/parameters/own_shell"
        - $ref: "#/components/parameters/stdin"
        - $ref: "#/components/parameters/tty"
        - $ref: "#/components/parameters/rows"
        - $ref: "#/components/parameters/cols"
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/maxRunAfterDisconnect"
        - $ref: "#/components/parameters/detachable"
        - $ref: "#/components/parameters/commandLog"
        - name: detach
          in: query
          x-roost: true
          description: Answer at once and leave the command running. Only then may it have a terminal.
          schema: {type: boolean, default: false}
      requestBody:
        description: The command's input, with `stdin=true`.
        content:
          application/octet-stream:
            schema: {$ref: "#/components/schemas/Bytes"}
      responses:
        "200":
          description: |
            The output and then the exit status: as Sprites frames, or as lines of JSON
            if `Accept` asks for them. If the command is lost, the connection breaks
            before the body's end.
          headers:
            Roost-Session-Id:
              description: The command's session.
              schema: {type: string}
          content:
            application/octet-stream:
              schema: {$ref: "#/components/schemas/Bytes"}
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/OutputLine"}
        "201":
          description: The detached command.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Session"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/exec/{id}:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/session"
    get:
      operationId: attach
      tags: [exec]
      summary: Attach to a command over a WebSocket
      parameters:
        - $ref: "#/components/parameters/stdin"
        - $ref: "#/components/parameters/attachment"
        - $ref: "#/components/parameters/offset"
        - $ref: "#/components/parameters/portEvents"
      responses:
        "101": {$ref: "#/components/responses/Socket"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/exec/{id}/kill:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/session"
    post:
      operationId: killSession
      tags: [exec]
      summary: End a command and its descendants, or only signal it
      parameters:
        - name: signal
          in: query
          description: A name, with or without `SIG`, or a number.
          schema: {type: string, default: SIGTERM}
        - name: timeout
          in: query
          description: The time until SIGKILL, at most `1h`. `0s` only signals the process group.
          schema: {type: string, default: 10s}
      requestBody:
        description: The same settings, for clients that send them here. The query wins.
        content:
          application/json:
            schema:
              type: object
              properties:
                signal: {type: string}
                timeout: {type: number, description: In seconds.}
      responses:
        "200":
          description: Lines of JSON, of which the last has the type `complete`.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/KillLine"}
        "410":
          description: The command had already ended.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/code/run:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: runCode
      tags: [code]
      x-roost: true
      summary: Run code in the machine's interpreter
      description: Closing the connection interrupts the code.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: {type: string}
                language: {type: string, default: python, description: "Selects that language's default context."}
                context: {type: string, description: "A context's id, in place of `language`."}
                env: {$ref: "#/components/schemas/Environment"}
      responses:
        "200":
          description: Lines of JSON, of which the last has the type `complete` or `error`.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/CodeLine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/code/contexts:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: listCodeContexts
      tags: [code]
      x-roost: true
      summary: List the interpreter's contexts, oldest first
      responses:
        "200":
          description: The contexts.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/CodeContext"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createCodeContext
      tags: [code]
      x-roost: true
      summary: Make a context with variables of its own
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                language: {type: string, default: python}
                dir: {type: string, description: The working directory. The default is that of commands.}
      responses:
        "201":
          description: Its kernel is ready.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CodeContext"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/code/contexts/{id}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      operationId: deleteCodeContext
      tags: [code]
      x-roost: true
      summary: End a context, and what it runs
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/code/contexts/{id}/restart:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: id, in: path, required: true, schema: {type: string}}
    post:
      operationId: restartCodeContext
      tags: [code]
      x-roost: true
      summary: End what a context runs, and clear its variables
      responses:
        "204": {description: It has a new kernel and the same id.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/read:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/path"
      - $ref: "#/components/parameters/workingDir"
      - $ref: "#/components/parameters/asRoot"
    get:
      operationId: readFile
      tags: [files]
      summary: Download a file
      parameters:
        - {name: offset, in: query, x-roost: true, description: The first byte. Past the end there are none., schema: {type: integer, format: int64, minimum: 0}}
        - {name: length, in: query, x-roost: true, description: The most bytes to send., schema: {type: integer, format: int64, minimum: 0}}
      responses:
        "200":
          description: The contents. After a failure midway, the connection breaks before their end.
          headers:
            Roost-File-Size: {description: The size of the whole file., schema: {type: integer, format: int64}}
          content:
            application/octet-stream:
              schema: {$ref: "#/components/schemas/Bytes"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/write:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/path"
      - $ref: "#/components/parameters/workingDir"
      - $ref: "#/components/parameters/asRoot"
    put:
      operationId: writeFile
      tags: [files]
      summary: Replace a file, whole or not at all
      description: Missing directories are made, and symbolic links are followed.
      parameters:
        - name: mode
          in: query
          description: In octal. Left out, an existing file keeps its mode and a new one gets 0644.
          schema: {type: string, example: "0755"}
      requestBody:
        content:
          application/octet-stream:
            schema: {$ref: "#/components/schemas/Bytes"}
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/list:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/path"
      - $ref: "#/components/parameters/workingDir"
      - $ref: "#/components/parameters/asRoot"
    get:
      operationId: listFiles
      tags: [files]
      summary: List a directory; any other file lists as itself
      parameters:
        - $ref: "#/components/parameters/recursive"
        - name: pattern
          in: query
          description: A glob for an entry's name or, if it has a slash, for its path below the directory.
          schema: {type: string}
      responses:
        "200":
          description: The entries.
          content:
            application/json:
              schema:
                type: object
                required: [path, entries, count]
                properties:
                  path: {type: string}
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
                  count: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/stat:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/path"
      - $ref: "#/components/parameters/workingDir"
      - $ref: "#/components/parameters/asRoot"
    get:
      operationId: statFile
      tags: [files]
      x-roost: true
      summary: Describe a file or a directory, following symbolic links
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/delete:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/path"
      - $ref: "#/components/parameters/workingDir"
      - $ref: "#/components/parameters/asRoot"
    delete:
      operationId: deleteFile
      tags: [files]
      summary: Delete a file or a tree
      parameters:
        - $ref: "#/components/parameters/recursive"
      responses:
        "200":
          description: What was deleted.
          content:
            application/json:
              schema:
                type: object
                required: [deleted, count]
                properties:
                  deleted: {type: array, items: {type: string}}
                  count: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/tar:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/path"
      - $ref: "#/components/parameters/workingDir"
      - $ref: "#/components/parameters/asRoot"
    get:
      operationId: readTar
      tags: [files]
      x-roost: true
      summary: Download a directory as a tar archive
      responses:
        "200":
          description: The archive, with names relative to the directory. The machine writes it, so do not trust it.
          content:
            application/x-tar:
              schema: {$ref: "#/components/schemas/Bytes"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeTar
      tags: [files]
      x-roost: true
      summary: Unpack an uncompressed tar archive into a directory, made if missing
      requestBody:
        required: true
        content:
          application/x-tar:
            schema: {$ref: "#/components/schemas/Bytes"}
      responses:
        "204": {description: It is unpacked.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/checkpoint:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: createCheckpoint
      tags: [checkpoints]
      summary: Save a machine as it is
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                comment: {type: string}
                memory: {type: boolean, x-roost: true, description: Save the running processes too.}
      responses:
        "200": {$ref: "#/components/responses/Progress"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/checkpoints:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: listCheckpoints
      tags: [checkpoints]
      summary: List a machine's checkpoints, oldest first
      parameters:
        - {name: includeAuto, in: query, description: List the automatic ones too., schema: {type: boolean, default: false}}
        - {name: history, in: query, description: List only those that descend from this one., schema: {type: string}}
      responses:
        "200":
          description: The checkpoints.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/checkpoints/{id}:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/checkpoint"
    get:
      operationId: getCheckpoint
      tags: [checkpoints]
      summary: Describe a checkpoint
      responses:
        "200":
          description: The checkpoint.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Checkpoint"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteCheckpoint
      tags: [checkpoints]
      summary: Delete a checkpoint
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/checkpoints/{id}/restore:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/checkpoint"
    post:
      operationId: restoreCheckpoint
      tags: [checkpoints]
      summary: Rewind a machine to a checkpoint, which ends its commands
      parameters:
        - $ref: "#/components/parameters/timing"
      responses:
        "200": {$ref: "#/components/responses/Progress"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/checkpoints/{id}/fork:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/checkpoint"
    post:
      operationId: forkCheckpoint
      tags: [checkpoints]
      x-roost: true
      summary: Copy a checkpoint, with its memory if it has any, into new machines, all or none
      parameters:
        - $ref: "#/components/parameters/timing"
      requestBody: {$ref: "#/components/requestBodies/Fork"}
      responses:
        "201": {$ref: "#/components/responses/Copies"}
        "409": {$ref: "#/components/responses/NameTaken"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/check:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: checkMachine
      tags: [machines]
      summary: Ask whether a machine answers, without waking it
      responses:
        "200":
          description: A running machine has 10 s to answer. One that sleeps is healthy, unless the host is out of space.
          content:
            application/json:
              schema:
                type: object
                required: [sprite_name, sprite_id, status, checked_at, elapsed, state]
                properties:
                  sprite_name: {type: string}
                  sprite_id: {type: string}
                  status: {type: string, enum: [healthy, unhealthy]}
                  reason: {type: string, description: Absent if the machine runs and answers.}
                  checked_at: {$ref: "#/components/schemas/Time"}
                  elapsed: {type: integer, description: Milliseconds.}
                  state: {type: string, x-roost: true, enum: [running, paused, hibernated, stopped]}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/upgrade:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: upgradeMachine
      tags: [machines]
      summary: Move a machine to the server's agent and runtime
      description: |
        A machine that holds older ones is restarted, which ends its processes. Any other
        is left alone. The disk and the image stay as they are.
      responses:
        "200":
          description: The machine.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Machine"
                  - type: object
                    required: [restarted]
                    properties:
                      restarted: {type: boolean, x-roost: true}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/rename:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: renameFile
      tags: [files]
      summary: Rename a file or a tree, across filesystems too
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/FileContext"
                - $ref: "#/components/schemas/SourceAndDest"
      responses:
        "200":
          description: Both names, as absolute paths.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SourceAndDest"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/copy:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: copyFile
      tags: [files]
      summary: Copy a file or a tree within the machine
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/FileContext"
                - $ref: "#/components/schemas/SourceAndDest"
                - type: object
                  properties:
                    recursive: {type: boolean, default: false}
                    preserveAttrs: {type: boolean, default: false, description: "Keep modes, times, hard links and, where allowed, owners and extended attributes."}
      responses:
        "200":
          description: The files and links that were copied. A very long list is cut short, and the totals are not.
          content:
            application/json:
              schema:
                type: object
                required: [copied, count, totalBytes]
                properties:
                  copied: {type: array, items: {$ref: "#/components/schemas/SourceAndDest"}}
                  count: {type: integer}
                  totalBytes: {type: integer, format: int64}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/chmod:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: chmodFile
      tags: [files]
      summary: Set the permission bits of a file or a tree
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/FileContext"
                - type: object
                  required: [path, mode]
                  properties:
                    path: {type: string}
                    mode:
                      description: Octal text such as "0755", or the bits as a number, such as 493.
                      oneOf: [{type: string}, {type: integer}]
                    recursive: {type: boolean, default: false}
      responses:
        "200":
          description: What was changed. A very long list is cut short, and the count is not.
          content:
            application/json:
              schema:
                type: object
                required: [affected, count]
                properties:
                  affected:
                    type: array
                    items:
                      type: object
                      required: [path, mode]
                      properties:
                        path: {type: string}
                        mode: {type: string, pattern: "^[0-7]{4}$"}
                  count: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/chown:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: chownFile
      tags: [files]
      summary: Set the owner or the group of a file or a tree
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/FileContext"
                - type: object
                  required: [path]
                  properties:
                    path: {type: string}
                    uid: {description: A name or an id. This or `gid` is required., oneOf: [{type: string}, {type: integer}]}
                    gid: {description: A name or an id., oneOf: [{type: string}, {type: integer}]}
                    recursive: {type: boolean, default: false}
      responses:
        "200":
          description: What was changed. A very long list is cut short, and the count is not.
          content:
            application/json:
              schema:
                type: object
                required: [affected, count]
                properties:
                  affected:
                    type: array
                    items:
                      type: object
                      required: [path, uid, gid]
                      properties:
                        path: {type: string}
                        uid: {type: integer, format: int64}
                        gid: {type: integer, format: int64}
                  count: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/fs/watch:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: watchFiles
      tags: [files]
      summary: Follow changes to files over a WebSocket
      responses:
        "101":
          description: The connection is now a WebSocket. docs/files.md has its messages.
        default: {$ref: "#/components/responses/Error"}
  /v1/sprites/{name}/tasks:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: listTasks
      tags: [machines]
      x-roost: true
      summary: List the tasks that hold a machine awake, without waking it
      responses:
        "200":
          description: The unexpired tasks, in order of name.
          content:
            application/json:
              schema:
                type: object
                required: [tasks]
                properties:
                  tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sprites/{name}/proxy:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: proxy
      tags: [ports]
      summary: Make a TCP connection from inside a machine, over a WebSocket
      responses:
        "101":
          description: A WebSocket. docs/ports.md describes its messages.
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/ports:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: listPorts
      tags: [ports]
      x-roost: true
      summary: List the TCP ports that are listened on
      description: It wakes a sleeping machine. A stopped one has none, and is not booted.
      responses:
        "200":
          description: The ports in rising order, once for each address that they are bound to.
          content:
            application/json:
              schema:
                type: object
                required: [ports]
                properties:
                  ports: {type: array, items: {$ref: "#/components/schemas/OpenPort"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/ports/watch:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: watchPorts
      tags: [ports]
      summary: Follow the ports that are listened on, over a WebSocket
      responses:
        "101":
          description: A WebSocket with a `port_list`, and then each `port_opened` and `port_closed`.
        default: {$ref: "#/components/responses/Error"}

  /v1/volumes:
    get:
      operationId: listVolumes
      tags: [volumes]
      x-roost: true
      summary: List the volumes
      responses:
        "200":
          description: The organization's volumes, in order of name.
          content:
            application/json:
              schema:
                type: object
                required: [volumes]
                properties:
                  volumes: {type: array, items: {$ref: "#/components/schemas/Volume"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createVolume
      tags: [volumes]
      x-roost: true
      summary: Create an empty volume
      description: A name that is taken gives 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, pattern: "^[a-zA-Z0-9_-]{1,128}$"}
                size_bytes: {type: integer, format: int64, minimum: 0, description: 0 or none means 100 GiB.}
                region: {type: string, description: This and the next are as for a new machine.}
                node: {type: string}
                near: {type: string, description: A machine on whose node to make it.}
      responses:
        "201": {$ref: "#/components/responses/Volume"}
        default: {$ref: "#/components/responses/Error"}

  /v1/volumes/{volume}:
    parameters:
      - $ref: "#/components/parameters/volume"
    get:
      operationId: getVolume
      tags: [volumes]
      x-roost: true
      summary: Describe a volume
      responses:
        "200": {$ref: "#/components/responses/Volume"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteVolume
      tags: [volumes]
      x-roost: true
      summary: Delete a volume with its files
      description: One that a machine holds gives 409.
      responses:
        "204": {description: It is deleted.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/volumes/{volume}:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/volume"
    put:
      operationId: attachVolume
      tags: [volumes]
      x-roost: true
      summary: Lock a volume, and mount it from the machine's next boot on
      description: >-
        For a volume that the machine has, this changes the path and the mode. Another machine's lock gives 409,
        and so does a `vm_only` volume for a gvisor machine.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              properties:
                path: {type: string}
                read_only: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: detachVolume
      tags: [volumes]
      x-roost: true
      summary: Take a volume from a machine
      description: One that is mounted stays mounted and locked until the machine stops.
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/ports/published:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: listPublishedPorts
      tags: [ports]
      x-roost: true
      summary: List the host's ports that lead into a machine, without waking it
      responses:
        "200":
          description: The published ports, in order of the host's port.
          content:
            application/json:
              schema:
                type: object
                required: [published]
                properties:
                  published: {type: array, items: {$ref: "#/components/schemas/PublishedPort"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: publishPort
      tags: [ports]
      x-roost: true
      summary: Make a TCP port of the host lead into a machine, with no authentication
      description: A port of the host that is in use gives 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [port]
              properties:
                port: {type: integer, minimum: 1, maximum: 65535, description: In the machine.}
                host_address: {type: string, default: 127.0.0.1, description: An IP address of the host.}
                host_port: {type: integer, minimum: 0, maximum: 65535, default: 0, description: 0 chooses a free one.}
      responses:
        "201":
          description: The published port.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PublishedPort"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/ports/published/{host_port}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: host_port, in: path, required: true, schema: {type: integer}}
    delete:
      operationId: revokePort
      tags: [ports]
      x-roost: true
      summary: Close a published port and reset its open connections
      responses:
        "204": {description: It is closed.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sprites/{name}/services:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: listServices
      tags: [services]
      summary: List the services, in order of name
      responses:
        "200":
          description: The services.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Service"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/services/signal:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: signalService
      tags: [services]
      summary: Signal a service's own process
      description: A service that is not running gives 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, signal]
              properties:
                name: {type: string, description: The service.}
                signal: {type: string, description: "A name, with or without `SIG`, or a number."}
      responses:
        "204": {description: The signal was sent.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/services/{service}:
    parameters: &service
      - $ref: "#/components/parameters/name"
      - {name: service, in: path, required: true, schema: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"}}
    get:
      operationId: getService
      tags: [services]
      summary: Describe a service
      responses:
        "200":
          description: The service.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Service"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: putService
      tags: [services]
      summary: Define a service and start it
      description: |
        A running service is restarted only if its definition changes. A cycle or a missing
        service in `needs` gives 400, and a second service with `http_port` gives 409.
      parameters: &serviceDuration
        - name: duration
          in: query
          description: How long the stream follows the program once it has started. A failure ends it sooner.
          schema: {type: string, default: 5s}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ServiceDefinition"}
      responses: &serviceLines
        "200":
          description: Lines of JSON, of which the last has the type `complete` unless the stream was cut short.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/ServiceLine"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteService
      tags: [services]
      summary: Stop a service and forget it
      description: Its log stays. A service that another needs gives 409.
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/services/{service}/start:
    parameters: *service
    post:
      operationId: startService
      tags: [services]
      summary: Start a service, after those that it needs, unless it is running
      parameters: *serviceDuration
      responses: *serviceLines

  /v1/sprites/{name}/services/{service}/restart:
    parameters: *service
    post:
      operationId: restartService
      tags: [services]
      summary: Stop a service if it is running, and start it
      parameters: *serviceDuration
      responses: *serviceLines

  /v1/sprites/{name}/services/{service}/stop:
    parameters: *service
    post:
      operationId: stopService
      tags: [services]
      summary: Stop a service and its descendants, across boots too
      description: A service that is already stopped gives 409.
      parameters:
        - name: timeout
          in: query
          description: The time between SIGTERM and SIGKILL, at most `1h`.
          schema: {type: string, default: 10s}
      responses: *serviceLines

  /v1/sprites/{name}/services/{service}/logs:
    parameters: *service
    get:
      operationId: getServiceLogs
      tags: [services]
      summary: Read a service's log, also after the service is deleted
      parameters:
        - name: lines
          in: query
          description: How many of the last lines to send. The default is all.
          schema: {type: integer, minimum: 0}
        - name: duration
          in: query
          description: How long to go on with new events.
          schema: {type: string, default: 0s}
        - name: follow
          in: query
          x-roost: true
          description: Go on until the service is deleted.
          schema: {type: boolean, default: false}
      responses: *serviceLines
  /v1/sprites/{name}/shares:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: createShare
      tags: [machines]
      summary: Make a link that opens one of the machine's URLs for a time
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [duration]
              properties:
                duration: {type: string, example: 1h, description: From 1s to 8784h.}
                port: {type: integer, minimum: 1, maximum: 65535, description: Left out for the main URL.}
      responses:
        "201":
          description: The share, with its link.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Share"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listShares
      tags: [machines]
      summary: List the shares in force, oldest first
      responses:
        "200":
          description: The shares, without their links.
          content:
            application/json:
              schema:
                type: object
                required: [shares]
                properties:
                  shares: {type: array, items: {$ref: "#/components/schemas/Share"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/shares/{id}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: id, in: path, required: true, description: The share., schema: {type: string}}
    delete:
      operationId: revokeShare
      tags: [machines]
      summary: End a share, and the connections that are open by it
      responses:
        "204": {description: It has ended.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sprites/{name}/checkpoints/{id}/diff:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/checkpoint"
    get:
      operationId: diffCheckpoint
      tags: [checkpoints]
      summary: List the paths that changed since a checkpoint, without waking the machine
      parameters:
        - {name: to, in: query, description: "Another checkpoint. By default `Current`, the machine as it is now.", schema: {type: string}}
        - {name: path, in: query, description: "An absolute path. Only it and what is below it are compared.", schema: {type: string}}
        - {name: limit, in: query, description: "The most changes to list; 0 means the maximum.", schema: {type: integer, minimum: 0, maximum: 100000}}
      responses:
        "200":
          description: The changes, with each directory before what is in it.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Diff"}
        default: {$ref: "#/components/responses/Error"}
  /v1/images:
    get:
      operationId: listImages
      x-roost: true
      tags: [images]
      summary: List the built-in images, and then the others in order of name
      responses:
        "200":
          description: The images.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Image"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/images/{name}/build:
    parameters:
      - $ref: "#/components/parameters/image"
    post:
      operationId: buildBuiltInImage
      x-roost: true
      tags: [images]
      summary: Build a built-in image from its recipe
      description: All callers share one build, which goes on when they leave. Only the operator may replace an image that has been built.
      parameters:
        - {name: if_missing, in: query, description: Keep an image that has been built., schema: {type: boolean, default: false}}
      responses:
        "200": {$ref: "#/components/responses/ImageProgress"}
        default: {$ref: "#/components/responses/Error"}

  /v1/images/pull:
    post:
      operationId: pullImage
      x-roost: true
      tags: [images]
      summary: Make an image from one in a container registry
      description: >-
        A registry that refuses the credentials gives 403, and one that cannot be reached 503. For all but the operator,
        an address that machines may not reach gives 403 too.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [reference]
              properties:
                reference: {type: string, description: "[REGISTRY/]REPOSITORY[:TAG][@sha256:DIGEST]"}
                name: {type: string, description: The default is the reference. An image of that name is replaced.}
                plain_http: {type: boolean, default: false, description: Allow a registry that is not on loopback to do without TLS.}
                credentials:
                  type: object
                  description: Used for this request, and not kept. Without them the pull is anonymous.
                  properties:
                    username: {type: string}
                    password: {type: string}
                    identity_token: {type: string, description: An OAuth refresh token.}
                    registry_token: {type: string, description: A bearer token for the registry itself.}
      responses:
        "200": {$ref: "#/components/responses/ImageProgress"}
        default: {$ref: "#/components/responses/Error"}

  /v1/images/import:
    post:
      operationId: importImage
      x-roost: true
      tags: [images]
      summary: Make an image from an OCI or Docker archive
      parameters:
        - {name: name, in: query, description: The default is its name in the archive. An image of that name is replaced., schema: {type: string}}
        - {name: select, in: query, description: The name or id of one image in an archive of several., schema: {type: string}}
      requestBody:
        required: true
        description: A tar, which may be compressed with gzip, zstd, xz or bzip2.
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200": {$ref: "#/components/responses/ImageProgress"}
        default: {$ref: "#/components/responses/Error"}

  /v1/images/{name}/dockerfile:
    parameters:
      - $ref: "#/components/parameters/image"
    post:
      operationId: buildImage
      x-roost: true
      tags: [images]
      summary: Make an image from a Dockerfile
      description: The steps run in a machine. An image of that name is replaced, and a client that leaves cancels the build.
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [dockerfile]
              properties:
                dockerfile: {type: string}
                options:
                  type: object
                  properties:
                    args: {type: object, additionalProperties: {type: string}, description: Values for ARG.}
                    target: {type: string, description: The stage to build. The default is the last.}
                    credentials: {type: object, additionalProperties: {type: object}, description: "Those of a pull, by the reference that the Dockerfile has."}
                    isolation: {type: string, description: "This and the next two describe the build's machines, as in a create."}
                    cpus: {type: integer}
                    memory_bytes: {type: integer, format: int64}
                context: {type: string, format: binary, description: "A tar of the files to copy, which may be compressed. It is the last part."}
      responses:
        "200": {$ref: "#/components/responses/ImageProgress"}
        default: {$ref: "#/components/responses/Error"}

  /v1/images/{name}:
    parameters:
      - $ref: "#/components/parameters/image"
    get:
      operationId: getImage
      x-roost: true
      tags: [images]
      summary: Describe an image
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteImage
      x-roost: true
      tags: [images]
      summary: Delete an image; one that is in use gets 409
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/image:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: saveImage
      x-roost: true
      tags: [images]
      summary: Save a machine as a template, in place of any image of that name
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, description: The image's name.}
                memory: {type: boolean, description: Start new machines with the processes running.}
      responses:
        "201": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Error"}

  /v1/usage:
    get:
      operationId: getUsage
      x-roost: true
      tags: [images]
      summary: Show where the disk space is, without waking any machine
      responses:
        "200":
          description: The space. docs/images.md explains the figures.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        default: {$ref: "#/components/responses/Error"}

  # Egress

  /v1/sprites/{name}/policy/network:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getNetworkPolicy
      tags: [egress]
      summary: Get a machine's egress policy
      parameters:
        - {name: explain, in: query, x-roost: true, schema: {type: boolean}, description: Adds `source` and `included`.}
      responses:
        "200":
          description: The policy in force, which may be the organization's.
          content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicy"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: setNetworkPolicy
      tags: [egress]
      summary: Replace a machine's egress policy
      description: It applies at once, and wakes no machine. An unknown key gives 400 with its line, and the old policy stays. The body may have 4 MiB.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicy"}}}
      responses:
        "204": {description: The policy is in force.}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: editNetworkPolicy
      tags: [egress]
      x-roost: true
      summary: Add rules to a machine's egress policy, or remove some, in one step
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicyEdit"}}}
      responses:
        "200":
          description: The new policy, with `source` and `included`.
          content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicy"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteNetworkPolicy
      tags: [egress]
      x-roost: true
      summary: Delete a machine's egress policy
      responses:
        "204": {description: The machine follows its organization's default.}
        default: {$ref: "#/components/responses/Error"}

  /v1/policy/network:
    get:
      operationId: getDefaultNetworkPolicy
      tags: [egress]
      x-roost: true
      summary: Get the organization's default egress policy
      parameters:
        - {name: explain, in: query, x-roost: true, schema: {type: boolean}, description: Adds `source` and `included`.}
      responses:
        "200":
          description: The policy of the machines that have none of their own.
          content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicy"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: setDefaultNetworkPolicy
      tags: [egress]
      x-roost: true
      summary: Replace the organization's default egress policy
      description: It applies at once, and wakes no machine. An unknown key gives 400 with its line, and the old policy stays. The body may have 4 MiB.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicy"}}}
      responses:
        "204": {description: The policy is in force.}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: editDefaultNetworkPolicy
      tags: [egress]
      x-roost: true
      summary: Add rules to the organization's default egress policy, or remove some, in one step
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicyEdit"}}}
      responses:
        "200":
          description: The new policy, with `source` and `included`.
          content: {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicy"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteDefaultNetworkPolicy
      tags: [egress]
      x-roost: true
      summary: Delete the organization's default egress policy
      responses:
        "204": {description: Machines without a policy of their own are no longer filtered.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/egress:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getEgress
      tags: [egress]
      x-roost: true
      summary: List what a machine has reached and been refused, without waking it
      responses:
        "200":
          description: Up to 500 records of each outcome, the latest first.
          content:
            application/json:
              schema:
                type: object
                required: [records, dropped]
                properties:
                  records: {type: array, items: {$ref: "#/components/schemas/EgressRecord"}}
                  dropped: {type: integer, description: How many records have made room for later ones.}
        default: {$ref: "#/components/responses/Error"}

  # Connectors

  /v1/oauth/connections:
    get:
      operationId: listConnectors
      tags: [connectors]
      summary: List the connectors
      parameters:
        - {name: provider, in: query, schema: {type: string}}
      responses:
        "200":
          description: The organization's connectors, in order of name.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorList"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/connections/api_key:
    post:
      operationId: createConnector
      tags: [connectors]
      summary: Store a credential
      description: A name that is taken gives 409. docs/connectors.md describes the gateway, which answers only inside a machine.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewConnector"}}}
      responses:
        "201":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/connections/custom_api:
    post:
      operationId: createCustomConnector
      tags: [connectors]
      summary: Store a credential, as api_key does
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewConnector"}}}
      responses:
        "201":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/connections/provision:
    post:
      operationId: provisionConnector
      tags: [connectors]
      summary: Always 400, since roost has no accounts with providers
      responses:
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/connections/{connector}:
    parameters:
      - {name: connector, in: path, required: true, description: The connector's id or name., schema: {type: string}}
    get:
      operationId: getConnector
      tags: [connectors]
      summary: Describe a connector, without its secret
      responses:
        "200":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: updateConnector
      tags: [connectors]
      summary: Change a connector, and cut the requests that it no longer allows
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorChange"}}}
      responses:
        "200":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: patchConnector
      tags: [connectors]
      summary: Change a connector, as PUT does
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorChange"}}}
      responses:
        "200":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteConnector
      tags: [connectors]
      summary: Delete a connector, and cut its requests
      responses:
        "204": {description: It is deleted.}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/github/authorize:
    get:
      operationId: authorizeGitHubConnector
      tags: [connectors]
      summary: Begin an OAuth flow
      parameters: &authorizeParameters
        - {name: connection, in: query, x-roost: true, description: The connector. The default is the provider's only one with OAuth., schema: {type: string}}
        - {name: redirect_uri, in: query, description: As it is registered with the provider., schema: {type: string}}
        - {name: scopes, in: query, description: "Separated by commas. The default is the connector's.", schema: {type: string}}
        - {name: add_scopes, in: query, schema: {type: string}}
      responses:
        "200":
          description: The page at which a user consents. The state lasts 15 minutes.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAuthorization"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/github/callback:
    post:
      operationId: completeGitHubConnector
      tags: [connectors]
      summary: End an OAuth flow
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorCallback"}}}
      responses:
        "200":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/slack/authorize:
    get:
      operationId: authorizeSlackConnector
      tags: [connectors]
      summary: Begin an OAuth flow
      parameters: *authorizeParameters
      responses:
        "200":
          description: The page at which a user consents. The state lasts 15 minutes.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAuthorization"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/slack/callback:
    post:
      operationId: completeSlackConnector
      tags: [connectors]
      summary: End an OAuth flow
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorCallback"}}}
      responses:
        "200":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/custom_api/authorize:
    get:
      operationId: authorizeCustomConnector
      tags: [connectors]
      summary: Begin an OAuth flow
      parameters: *authorizeParameters
      responses:
        "200":
          description: The page at which a user consents. The state lasts 15 minutes.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAuthorization"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/custom_api/callback:
    post:
      operationId: completeCustomConnector
      tags: [connectors]
      summary: End an OAuth flow
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorCallback"}}}
      responses:
        "200":
          description: The connector.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConnectorAnswer"}}}
        default: {$ref: "#/components/responses/Error"}

  # Private networks

  /v1/networks:
    get:
      operationId: listNetworks
      tags: [networks]
      x-roost: true
      summary: List the private networks and their machines
      responses:
        "200":
          description: The organization's networks, in order of name.
          content:
            application/json:
              schema:
                type: object
                required: [networks]
                properties:
                  networks: {type: array, items: {$ref: "#/components/schemas/Network"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createNetwork
      tags: [networks]
      x-roost: true
      summary: Create a private network
      description: A name that is taken gives 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, description: Formed like a machine's.}
      responses:
        "201":
          description: The network.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Network"}
        default: {$ref: "#/components/responses/Error"}

  /v1/networks/{network}:
    parameters:
      - {name: network, in: path, required: true, schema: {type: string}}
    delete:
      operationId: deleteNetwork
      tags: [networks]
      x-roost: true
      summary: Delete a private network
      description: One that a machine is on gives 409.
      responses:
        "204": {description: It is deleted.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/networks/{network}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: network, in: path, required: true, schema: {type: string}}
    put:
      operationId: joinNetwork
      tags: [networks]
      x-roost: true
      summary: Put a machine on a private network, without waking it
      description: It may be repeated. A token that is limited by prefix or label gets 403.
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: leaveNetwork
      tags: [networks]
      x-roost: true
      summary: Take a machine off a private network, and cut its connections there
      description: It may be repeated.
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  # Organizations, members and tokens
  /v1/whoami:
    get:
      operationId: whoAmI
      tags: [teams]
      x-roost: true
      summary: Describe the token of this request
      parameters:
        - name: role_kept_for
          in: query
          description: A duration such as `12.5s`. If the token's role was lowered within it, the answer is 403. A client learns from this why a stream broke.
          schema: {type: string}
      responses:
        "200":
          description: The token.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        default: {$ref: "#/components/responses/Error"}

  /v1/tokens:
    get:
      operationId: listTokens
      tags: [teams]
      x-roost: true
      summary: List the tokens in force that the caller may revoke
      responses:
        "200":
          description: The tokens, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [tokens]
                properties:
                  tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createToken
      tags: [teams]
      x-roost: true
      summary: Make a token
      description: It can do no more than the caller's and, unless it is standalone, ends when that does.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewToken"}
      responses:
        "201":
          description: The token, with its secret.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        default: {$ref: "#/components/responses/Error"}

  /v1/tokens/self:
    delete:
      operationId: revokeOwnToken
      tags: [teams]
      x-roost: true
      summary: Revoke the token of this request
      description: Any token may, except the admin token, which gives 409.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Error"}

  /v1/tokens/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      operationId: revokeToken
      tags: [teams]
      x-roost: true
      summary: Revoke a token, and those that it made
      description: Their open requests end at once.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Error"}

  /v1/organizations:
    get:
      operationId: listOrganizations
      tags: [teams]
      x-roost: true
      summary: List the organizations in which the caller can act
      responses:
        "200":
          description: The organizations, in order of name.
          content:
            application/json:
              schema:
                type: object
                required: [organizations]
                properties:
                  organizations: {type: array, items: {$ref: "#/components/schemas/Organization"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createOrganization
      tags: [teams]
      x-roost: true
      summary: Create an organization
      description: For the operator, who acts in it by sending the header `Roost-Org` with any request.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, maxLength: 24, pattern: "^[a-z](-?[a-z0-9])*$"}
      responses:
        "201":
          description: The organization.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Organization"}
        default: {$ref: "#/components/responses/Error"}

  /v1/organizations/{org}:
    parameters:
      - {name: org, in: path, required: true, schema: {type: string}}
    delete:
      operationId: deleteOrganization
      tags: [teams]
      x-roost: true
      summary: Delete an organization, with its members, tokens, settings, usage and audit log
      description: For the operator. One that has a machine, a volume or an image gives 409.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Error"}

  /v1/organizations/{org}/tokens:
    parameters:
      - {name: org, in: path, required: true, schema: {type: string}}
    post:
      operationId: createOrganizationToken
      tags: [teams]
      summary: Make a token in an organization
      description: As `POST /v1/tokens`. The scheme `FlyV1` may stand for `Bearer`, with a token of this server.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewToken"}
      responses:
        "201":
          description: The token, with its secret.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        default: {$ref: "#/components/responses/Error"}

  /v1/members:
    get:
      operationId: listMembers
      tags: [teams]
      x-roost: true
      summary: List the members
      responses:
        "200":
          description: The members, in order of address.
          content:
            application/json:
              schema:
                type: object
                required: [members]
                properties:
                  members: {type: array, items: {$ref: "#/components/schemas/Member"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: addMember
      tags: [teams]
      x-roost: true
      summary: Add a member
      description: The default role is `member`. One who is a member already gives 409.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [email]
              properties:
                email: {type: string}
                role: {$ref: "#/components/schemas/Role"}
      responses:
        "201":
          description: The member.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Member"}
        default: {$ref: "#/components/responses/Error"}

  /v1/members/{email}:
    parameters:
      - {name: email, in: path, required: true, schema: {type: string}}
    put:
      operationId: setRole
      tags: [teams]
      x-roost: true
      summary: Change a member's role
      description: Their tokens follow, and a lower role ends their open requests.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [role]
              properties:
                role: {$ref: "#/components/schemas/Role"}
      responses:
        "200":
          description: The member.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Member"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeMember
      tags: [teams]
      x-roost: true
      summary: End a membership, and revoke its tokens
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Error"}

  # Signing in

  /v1/login:
    post:
      operationId: startLogin
      x-roost: true
      tags: [server]
      summary: Ask for a token that a user approves in a browser
      description: A server without single sign-on gives 409, and too many waiting logins give 429. docs/sign-in.md has the steps.
      security: []
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                device: {type: string, pattern: "^[A-Za-z0-9._-]{0,64}$", description: "The caller's host name, for the page and the token's name."}
                organization: {type: string, description: "Without it, the user chooses."}
      responses:
        "201":
          description: Show the user `url` and `code`, and keep `secret`.
          content:
            application/json:
              schema:
                type: object
                required: [url, code, secret, expires_at]
                properties:
                  url: {type: string}
                  code: {type: string}
                  secret: {type: string}
                  expires_at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}

  /v1/login/token:
    post:
      operationId: collectLogin
      x-roost: true
      tags: [server]
      summary: Collect the token of a login, once
      description: A login that was denied gives 403, and one that has expired or was collected gives 410.
      security: []
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [secret]
              properties:
                secret: {type: string}
      responses:
        "200":
          description: The user has approved.
          content:
            application/json:
              schema:
                type: object
                required: [token, organization, expires_at]
                properties:
                  token: {type: string}
                  organization: {type: string}
                  expires_at: {type: string, format: date-time}
        "202":
          description: The user has yet to answer. Ask again in a second.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}

  # Limits and usage

  /v1/limits:
    get:
      operationId: getLimits
      x-roost: true
      tags: [limits]
      summary: Show the organization's limits, and what counts against them
      responses: &standing
        "200":
          description: The limits. docs/limits.md explains them.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Standing"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: setLimits
      x-roost: true
      tags: [limits]
      summary: Change the organization's limits, as the operator
      description: A field that is left out stays as it is, and null or -1 removes a limit. An unknown field gives 400.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Limits"}
      responses: *standing

  /v1/usage/report:
    get:
      operationId: getUsageReport
      x-roost: true
      tags: [limits]
      summary: Say what was used in a period, without waking any machine
      parameters:
        - {name: since, in: query, schema: {type: string, format: date-time}, description: Inclusive. The default is the start of the month.}
        - {name: until, in: query, schema: {type: string, format: date-time}, description: Exclusive. The default is the end of the month.}
        - {name: every, in: query, schema: {type: string, enum: [hour, day, month]}, description: "Divides the period, in UTC. A step without usage has no line."}
        - {name: by, in: query, schema: {type: string, enum: [machine, org], default: machine}}
        - {name: machine, in: query, schema: {type: string}, description: Only the machines that have or had this name.}
        - {name: all_orgs, in: query, schema: {type: boolean}, description: "Every organization, for the operator."}
        - {name: prices, in: query, schema: {type: string}, description: "In place of the server's, as in `cpu-hour=0.07,currency=USD`."}
      responses:
        "200":
          description: The report. docs/usage.md explains the figures.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/UsageReport"}
        default: {$ref: "#/components/responses/Error"}
  # Audit log, events, webhooks and metrics
  /v1/audit:
    get:
      operationId: listAudit
      x-roost: true
      tags: [journal]
      summary: Read the audit log, newest first
      parameters:
        - {name: machine, in: query, schema: {type: string}, description: "The machine that was acted on, or that acted."}
        - {name: user, in: query, schema: {type: string}, description: An email address or an id.}
        - {name: token, in: query, schema: {type: string}, description: A token's name or id.}
        - {name: operation, in: query, schema: {type: string}, description: "An operation, or a first word such as file."}
        - {name: outcome, in: query, schema: {type: string, enum: [ok, started, refused, failed]}}
        - {name: via, in: query, schema: {type: string}, description: "The way in: api, e2b, ssh, mcp, console, socket, url, connector or oauth."}
        - {name: since, in: query, schema: {type: string, format: date-time}, description: Inclusive.}
        - {name: until, in: query, schema: {type: string, format: date-time}, description: Exclusive.}
        - {name: before, in: query, schema: {type: integer}, description: The next_before of the page before.}
        - {name: after, in: query, schema: {type: integer}, description: Only entries with a higher id.}
        - {name: limit, in: query, schema: {type: integer, default: 100, maximum: 1000}}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
                  next_before: {type: integer, description: Absent on the last page.}
                  warning: {type: string, description: Says that the page is empty because there is no such operation or way in.}
        default: {$ref: "#/components/responses/Error"}

  /v1/events:
    get:
      operationId: streamEvents
      x-roost: true
      tags: [journal]
      summary: Read or follow the organization's events, oldest first
      parameters:
        - {name: after, in: query, schema: {type: integer}, description: "The id of the last line that was read; 0 for all that are kept. If events after it have expired, the answer is 410."}
        - {name: tail, in: query, schema: {type: integer, maximum: 10000}, description: "In place of after, how many of the latest come first. The default is 100, or 0 with follow."}
        - {name: follow, in: query, schema: {type: boolean}}
        - {name: machine, in: query, schema: {type: string}}
        - {name: type, in: query, schema: {type: array, items: {type: string}}, description: "Types, or first words such as machine."}
      responses:
        "200":
          description: The events so far, a line of the type heartbeat, and with follow the new events and a heartbeat every 15 seconds.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/OrgEvent"}
        default: {$ref: "#/components/responses/Error"}

  /v1/webhooks:
    post:
      operationId: createWebhook
      x-roost: true
      tags: [journal]
      summary: Have events posted to a URL
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name, url]
              properties:
                name: {type: string}
                url: {type: string}
                types: {type: array, items: {type: string}, description: "Types of event, or first words. None means all."}
      responses:
        "201":
          description: The webhook, with its secret.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Webhook"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listWebhooks
      x-roost: true
      tags: [journal]
      summary: List the webhooks, and how their deliveries go
      responses:
        "200":
          description: In order of name.
          content:
            application/json:
              schema:
                type: object
                required: [webhooks]
                properties:
                  webhooks: {type: array, items: {$ref: "#/components/schemas/Webhook"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/webhooks/{webhook}:
    parameters:
      - {name: webhook, in: path, required: true, schema: {type: string}}
    delete:
      operationId: deleteWebhook
      x-roost: true
      tags: [journal]
      summary: Delete a webhook
      responses:
        "204": {description: It is deleted.}
        default: {$ref: "#/components/responses/Error"}

  /v1/webhooks/{webhook}/test:
    parameters:
      - {name: webhook, in: path, required: true, schema: {type: string}}
    post:
      operationId: testWebhook
      x-roost: true
      tags: [journal]
      summary: Send a signed ping
      responses:
        "200":
          description: How it went, also if it failed.
          content:
            application/json:
              schema:
                type: object
                required: [ok]
                properties:
                  ok: {type: boolean}
                  status: {type: integer, description: "The endpoint's, if it answered."}
                  error: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/ssh:
    get:
      operationId: getSSHServer
      tags: [server]
      x-roost: true
      summary: Get the address and the host key of the server's SSH
      responses:
        "200":
          description: If SSH is off, it has only enabled.
          content:
            application/json:
              schema:
                type: object
                required: [enabled]
                properties:
                  enabled: {type: boolean}
                  host: {type: string, description: Left out if it is the host of the API.}
                  port: {type: integer}
                  host_key: {type: string, description: "As in known_hosts, without the host."}
                  fingerprint: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/ssh/keys:
    get:
      operationId: listSSHKeys
      tags: [teams]
      x-roost: true
      summary: List the SSH keys that the caller may delete
      responses:
        "200":
          description: The keys, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys: {type: array, items: {$ref: "#/components/schemas/SSHKey"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: addSSHKey
      tags: [teams]
      x-roost: true
      summary: Add an SSH key
      description: It can do no more than the caller. A key that the organization has on other terms gives 409.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [public_key]
              additionalProperties: false
              properties:
                public_key: {type: string, description: "One key, in the format of OpenSSH or of RFC 4716."}
                name: {type: string, description: The default is the key's comment.}
                email: {type: string, description: "The member whose key it is. Another's takes an admin."}
                prefix: {type: string}
                expires_in: {type: string, example: 720h}
      responses:
        "200":
          description: The key was there already.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SSHKey"}
        "201":
          description: The key.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SSHKey"}
        default: {$ref: "#/components/responses/Error"}

  /v1/ssh/keys/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      operationId: deleteSSHKey
      tags: [teams]
      x-roost: true
      summary: Delete an SSH key
      description: Its open connections end at once.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sign-in-links:
    post:
      operationId: createSignInLink
      tags: [server]
      x-roost: true
      summary: Make a link that signs one browser in to the web console, with this token's rights
      description: It works once, for 10 minutes, and ends with the token or at a restart of the server. Without a domain, it has the request's host, and localhost for loopback.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                machine: {type: string, description: The machine whose page it leads to.}
      responses:
        "201":
          description: The link.
          content:
            application/json:
              schema:
                type: object
                required: [link, expires_at]
                properties:
                  link: {type: string, description: Its fragment is the secret.}
                  expires_at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/shell-links:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: createShellLink
      tags: [machines]
      x-roost: true
      summary: Make a link that opens shells in the machine, in a browser, for a time
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                duration: {type: string, example: 30m, description: "From 1s to 168h. The default is 1h, or what is left of the token."}
      responses:
        "201":
          description: The shell link, with its secret.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ShellLink"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listShellLinks
      tags: [machines]
      x-roost: true
      summary: List the shell links in force, oldest first
      responses:
        "200":
          description: The shell links, without their secrets.
          content:
            application/json:
              schema:
                type: object
                required: [shell_links]
                properties:
                  shell_links: {type: array, items: {$ref: "#/components/schemas/ShellLink"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/shell-links/{id}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: id, in: path, required: true, description: The shell link., schema: {type: string}}
    delete:
      operationId: revokeShellLink
      tags: [machines]
      x-roost: true
      summary: End a shell link, and hang up its shells
      responses:
        "204": {description: It has ended.}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/history:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getHistory
      tags: [checkpoints]
      x-roost: true
      summary: Describe a machine's checkpoints and forks as a tree, without waking it
      responses:
        "200":
          description: The tree at one instant, without the machines that the token does not see.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/History"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/stats:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getStats
      tags: [machines]
      x-roost: true
      summary: Say what a machine uses, now and over time, without waking it
      parameters:
        - {name: range, in: query, schema: {type: string, enum: [15m, 1h, 24h, 7d, 30d], default: 15m}}
      responses:
        "200":
          description: What the host has measured.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Stats"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/export:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: exportMachine
      x-roost: true
      tags: [machines]
      summary: Get a machine as one file, without waking it
      parameters:
        - {name: checkpoint, in: query, description: The id of a checkpoint whose files to take., schema: {type: string}}
      responses:
        "200":
          description: The file, whose format is in export.md. A failure midway breaks the connection.
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        default: {$ref: "#/components/responses/Error"}

  /v1/imports:
    post:
      operationId: importMachine
      x-roost: true
      tags: [machines]
      summary: Make a machine of an exported file
      parameters:
        - {name: name, in: query, description: The default is the name in the file., schema: {type: string}}
        - {name: isolation, in: query, description: The default is the server's., schema: {type: string}}
        - {name: cpus, in: query, description: This and the next two replace the file's., schema: {type: integer}}
        - {name: memory_bytes, in: query, schema: {type: integer, format: int64}}
        - {name: disk_bytes, in: query, schema: {type: integer, format: int64}}
        - {name: labels, in: query, description: Whether to keep the file's labels., schema: {type: boolean, default: true}}
        - {name: region, in: query, description: This and the next are as for a new machine., schema: {type: string}}
        - {name: node, in: query, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "201": {$ref: "#/components/responses/Machine"}
        "409": {$ref: "#/components/responses/NameTaken"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/backup:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: backUpMachine
      tags: [machines]
      x-roost: true
      summary: Back up a machine with its checkpoints and volumes, and wait for it
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/offload:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: offloadMachine
      tags: [machines]
      x-roost: true
      summary: Hibernate a machine, and move it to the object store until its next use
      responses:
        "200": {$ref: "#/components/responses/Machine"}
        default: {$ref: "#/components/responses/Error"}

  /v1/nodes:
    get:
      operationId: listNodes
      x-roost: true
      tags: [nodes]
      summary: List a cluster's nodes
      responses:
        "200":
          description: The nodes, in order of name. A single host has none.
          content:
            application/json:
              schema:
                type: object
                properties:
                  nodes:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        role: {type: string, enum: [all, api, worker]}
                        region: {type: string}
                        state: {type: string, enum: [joined, up, restarting, down]}
                        draining: {type: boolean}
                        leader: {type: boolean}
                        address: {type: string}
                        free_memory_bytes: {type: integer}
                        free_disk_bytes: {type: integer}
                        boundaries: {type: array, items: {type: string}}
                        isolation: {type: string}
                        machines: {type: integer}
                        failover_after_seconds: {type: number}
                        version: {type: string}
                        last_seen_at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}

  /v1/nodes/tokens:
    post:
      operationId: createJoinToken
      x-roost: true
      tags: [nodes]
      summary: Make a token with which one host joins the cluster
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                expires_in_seconds: {type: integer, minimum: 1, maximum: 604800, default: 3600}
      responses:
        "201":
          description: The token. A single host answers 409.
          content:
            application/json:
              schema:
                type: object
                properties:
                  token: {type: string}
                  expires_at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}

  /v1/nodes/{node}:
    delete:
      operationId: removeNode
      x-roost: true
      tags: [nodes]
      summary: Remove a node
      parameters:
        - {name: node, in: path, required: true, schema: {type: string}}
      responses:
        "204": {description: "Removed. A node with machines or volumes, or the only one, gets 409."}
        default: {$ref: "#/components/responses/Error"}

  /v1/sprites/{name}/move:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      operationId: moveMachine
      tags: [machines]
      x-roost: true
      summary: Move a machine to another node of its region, with its memory
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                to: {type: string, description: By default the node that fits best}
                together: {type: boolean, description: Also move the machines that read the same volumes}
                stop: {type: boolean, description: Shut it down and boot it there if its memory cannot be saved}
      responses:
        "200":
          description: The machines and volumes that went
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Relocation"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/nodes/{node}/drain:
    parameters:
      - {name: node, in: path, required: true, schema: {type: string}}
    post:
      operationId: drainNode
      tags: [nodes]
      x-roost: true
      summary: Close a node to new machines, and move all that it has
      responses:
        "200": {$ref: "#/components/responses/Relocations"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: undrainNode
      tags: [nodes]
      x-roost: true
      summary: Open a node to new machines again
      responses:
        "204": {description: Opened}
        default: {$ref: "#/components/responses/Error"}

  /v1/nodes/{node}/failover:
    parameters:
      - {name: node, in: path, required: true, schema: {type: string}}
    post:
      operationId: failNodeOver
      tags: [nodes]
      x-roost: true
      summary: Give what a node without a lease has to others, as of the last backups
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                discard: {type: boolean, description: Delete what has no backup}
      responses:
        "200": {$ref: "#/components/responses/Relocations"}
        default: {$ref: "#/components/responses/Error"}

  /v1/backups:
    get:
      operationId: getBackups
      tags: [backups]
      x-roost: true
      summary: Show what a recovery would get
      responses:
        "200":
          description: How the backups stand.
          content:
            application/json:
              schema:
                type: object
                required: [object_store, recovery_points, machines, behind]
                properties:
                  object_store: {type: string}
                  failure: {type: string, description: Why the database is not being backed up.}
                  recovery_points:
                    type: array
                    items:
                      type: object
                      properties:
                        name: {type: string}
                        taken_at: {type: string, format: date-time}
                  collected_at: {type: string, format: date-time}
                  machines: {type: integer}
                  behind: {type: array, items: {$ref: "#/components/schemas/MachineBackup"}}
                  oldest: {$ref: "#/components/schemas/MachineBackup"}
        default: {$ref: "#/components/responses/Error"}

  /v1/backups/verify:
    post:
      operationId: verifyBackups
      tags: [backups]
      x-roost: true
      summary: Check that the bucket has all that a recovery needs
      parameters:
        - {name: deep, in: query, description: Read every chunk., schema: {type: boolean}}
      responses:
        "200":
          description: >-
            Lines of the type working, and last one of the type error or complete. Its result has chunks, bytes,
            recovery_points and damage, whose items have object, missing, needed_by and recovery_points.
          content:
            application/x-ndjson:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/backups/collect:
    post:
      operationId: collectBackups
      tags: [backups]
      x-roost: true
      summary: Delete the chunks that nothing needs
      parameters:
        - {name: only_latest, in: query, description: First delete the older recovery points., schema: {type: boolean}}
      responses:
        "200":
          description: >-
            Lines of the type working, and last one of the type error or complete. Its result has deleted,
            deleted_bytes, kept, kept_bytes and recovery_points.
          content:
            application/x-ndjson:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: getMetrics
      x-roost: true
      tags: [journal]
      summary: Read the server's figures for Prometheus
      responses:
        "200":
          description: docs/metrics.md lists them.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    portEvents:
      {name: ports, in: query, x-roost: true, description: Whether to send port events. The default is true without `attachment`., schema: {type: boolean}}
    name: {name: name, in: path, required: true, description: The machine., schema: {type: string}}
    image: {name: name, in: path, required: true, description: "The image, with each slash written as %2F.", schema: {type: string}}
    volume: {name: volume, in: path, required: true, description: The volume's name., schema: {type: string}}
    session: {name: id, in: path, required: true, description: The session., schema: {type: string}}
    checkpoint: {name: id, in: path, required: true, description: The checkpoint., schema: {type: string, example: v1}}
    timing: {name: timing, in: query, x-roost: true, description: Whether the answer has `timing`., schema: {type: boolean, default: false}}

    cmd:
      name: cmd
      in: query
      description: The program and its arguments, one parameter each. No shell is involved.
      schema: {type: array, items: {type: string}}
    program:
      name: path
      in: query
      description: The program, looked up in PATH. The default is the first `cmd`, and then `bash`.
      schema: {type: string}
    env:
      name: env
      in: query
      description: KEY=VALUE, added to the machine's environment.
      schema: {type: array, items: {type: string}}
    dir:
      name: dir
      in: query
      description: The working directory, relative to the image's WORKDIR or else the home directory, which is the default.
      schema: {type: string}
    user:
      name: user
      in: query
      description: >-
        USER or USER:GROUP, by name or number, in place of the image's user. Refused with 403
        under a privileges policy that makes sudo fail.
      schema: {type: string}
    shell:
      name: shell
      in: query
      description: The program is bash, and sh takes its place in a machine that has none.
      schema: {type: boolean, default: false}
    own_shell:
      name: own_shell
      in: query
      description: With `shell`, the user's own shell in /etc/passwd takes the place of bash. An agent too old for it runs bash.
      schema: {type: boolean, default: false}
    stdin:
      name: stdin
      in: query
      description: Whether the client sends input. The default is true with a terminal and false without.
      schema: {type: boolean}
    tty: {name: tty, in: query, description: Run on a terminal., schema: {type: boolean, default: false}}
    rows: {name: rows, in: query, schema: {type: integer, minimum: 0, maximum: 65535, default: 24}}
    cols: {name: cols, in: query, schema: {type: integer, minimum: 0, maximum: 65535, default: 80}}
    timeout:
      name: timeout
      in: query
      x-roost: true
      description: Kill the command and its descendants after this long, not counting time asleep.
      schema: {type: string, example: 1m30s}
    maxRunAfterDisconnect:
      name: max_run_after_disconnect
      in: query
      description: |
        Kill the command this long after its last client has left; `0` is no limit. The
        default is `0` with `tty`, `detachable` or `detach`, and otherwise `10s`.
      schema: {type: string}
    commandLog: {name: log, in: query, x-roost: true, description: Also keep long output in files under /.sprite/logs/exec., schema: {type: boolean, default: false}}
    detachable: {name: detachable, in: query, description: Let the command outlive its client., schema: {type: boolean, default: false}}
    attachment:
      name: attachment
      in: query
      x-roost: true
      description: A random name, which makes the connection resumable. The client must then acknowledge output.
      schema: {type: string, maxLength: 64}
    offset:
      name: offset
      in: query
      x-roost: true
      description: The first byte of output to send on an attach. The default is the oldest that is kept.
      schema: {type: integer, format: int64, minimum: 0}

    path: {name: path, in: query, required: true, schema: {type: string}}
    workingDir:
      name: workingDir
      in: query
      description: Where a relative `path` starts. The default is the image's WORKDIR, or else the home directory.
      schema: {type: string}
    asRoot: {name: asRoot, in: query, description: Act as root in place of the image's user., schema: {type: boolean, default: false}}
    recursive: {name: recursive, in: query, schema: {type: boolean, default: false}}

  requestBodies:
    Fork:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [names]
            properties:
              names: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Name"}}
              disk_only:
                type: boolean
                description: Boot the copies from the disk, without the source's processes.

  responses:
    Copies:
      description: The copies, running.
      content:
        application/json:
          schema:
            type: object
            required: [sprites]
            properties:
              sprites: {type: array, items: {$ref: "#/components/schemas/Machine"}}
              timing: {$ref: "#/components/schemas/Timing"}
    Error:
      description: A failure. docs/api.md lists the statuses and codes.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Image:
      description: The image.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Image"}
    ImageProgress:
      description: Lines of the type `info` as the work goes on, and then one of the type `complete` or `error`.
      content:
        application/x-ndjson:
          schema:
            type: object
            required: [type, time]
            properties:
              type: {type: string, enum: [info, complete, error]}
              time: {type: string, format: date-time}
              data: {type: string}
              image: {$ref: "#/components/schemas/Image"}
              error: {type: string, description: The cause and the way forward.}
              code: {type: string}
              status: {type: integer, description: The status that the error would have had before the first line.}
    Volume:
      description: The volume.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Volume"}
    Relocations:
      description: A line for each item, and then one of the type complete or error
      content:
        application/x-ndjson:
          schema:
            type: object
            required: [type]
            properties:
              type: {type: string, enum: [item, complete, error]}
              item: {$ref: "#/components/schemas/Relocation"}
              total: {type: integer, description: How many items are known so far}
              error: {type: string}
              code: {type: string}
              status: {type: integer}
    NameTaken:
      description: A machine of that name exists.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Machine:
      description: The machine.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Machine"}
    Entry:
      description: The file.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Entry"}
    Progress:
      description: Lines of JSON, of which the last has the type `complete`.
      content:
        application/x-ndjson:
          schema: {$ref: "#/components/schemas/ProgressLine"}
    Socket:
      description: The command runs, and the connection is now a WebSocket.
      headers:
        X-Sprite-Capabilities:
          description: Has `signal`, since signals can be sent on the socket.
          schema: {type: string}

  schemas:
    SSHKey:
      type: object
      required: [id, name, organization, public_key, fingerprint, role, all_actions, created_at]
      properties:
        id: {type: string}
        name: {type: string}
        organization: {type: string}
        public_key: {type: string, description: "As in authorized_keys, without a comment."}
        fingerprint: {type: string, description: As ssh-keygen -l prints it.}
        user_id: {type: string}
        email: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        actions: {type: array, description: All that it may do now., items: {$ref: "#/components/schemas/Action"}}
        all_actions: {type: boolean, description: It is not limited by action.}
        prefix: {type: string}
        labels: {type: array, items: {type: string}}
        max_machines: {type: integer}
        made_by: {type: string, description: "The id of the token that it ends with. Without one, it lasts as long as its user's membership."}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        last_used_at: {type: string, format: date-time}
        existed: {type: boolean, description: Only in the answer to adding a key that was there already.}

    ShellLink:
      type: object
      required: [id, created_by, created_at, expires_at]
      properties:
        id: {type: string}
        link: {type: string, description: Its fragment is the secret. Only the answer that made the link has it.}
        created_by: {type: string, description: "A user's address, or the name of a token that has no user."}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}

    History:
      type: object
      description: Where `head_id`, `after_id` or a checkpoint's `parent_id` is missing, that descends from the machine's beginning.
      required: [checkpoints, forks]
      properties:
        origin:
          type: object
          description: The machine that this one was forked from. The ids are that machine's.
          required: [name]
          properties:
            name: {type: string}
            destroyed: {type: boolean, description: "It is gone, and another machine may have its name."}
            checkpoint_id: {type: string}
            after_id: {type: string}
        head_id: {type: string, description: The checkpoint that the machine descends from now.}
        checkpoints: {type: array, description: "Oldest first, automatic ones too.", items: {$ref: "#/components/schemas/Checkpoint"}}
        forks:
          type: array
          description: Oldest first.
          items:
            type: object
            required: [name, state, created_at]
            properties:
              name: {type: string}
              state: {type: string, enum: [running, paused, hibernated, stopped]}
              created_at: {$ref: "#/components/schemas/Time"}
              checkpoint_id: {type: string, description: "The checkpoint that it is a copy of, which may have been deleted since."}
              after_id: {type: string, description: The checkpoint that it descends from.}
              before_id: {type: string, description: "What the source went on to: a checkpoint, or `Current`."}

    Stats:
      type: object
      required: [state, limits, now, disk_used_bytes, since, until, step_seconds, samples]
      properties:
        state: {type: string, enum: [running, paused, hibernated, stopped]}
        limits:
          type: object
          properties:
            cpus: {type: integer}
            memory_bytes: {type: integer, format: int64}
            disk_bytes: {type: integer, format: int64}
        now: {$ref: "#/components/schemas/Load"}
        disk_used_bytes: {type: integer, format: int64, description: How much of its own disk holds data now.}
        since: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
        step_seconds: {type: integer}
        samples:
          type: array
          description: Oldest first. A step that was not measured has none.
          items:
            allOf:
              - $ref: "#/components/schemas/Load"
              - type: object
                required: [start, seconds, running_seconds]
                properties:
                  start: {$ref: "#/components/schemas/Time"}
                  seconds: {type: number, description: How much of the step was measured.}
                  running_seconds: {type: number, description: How much of that the machine ran.}

    Load:
      type: object
      required: [cpus, memory_bytes, stored_bytes]
      properties:
        cpus: {type: number, description: "In a sample, the mean over `seconds`."}
        memory_bytes: {type: integer, format: int64, description: "In a sample, the mean over `running_seconds`."}
        stored_bytes: {type: integer, format: int64, description: "Its share of its disk, checkpoints and saved memory."}

    Capacity:
      type: object
      properties:
        bytes: {type: integer, format: int64}
        free_bytes: {type: integer, format: int64}

    Space:
      type: object
      properties:
        bytes: {type: integer, format: int64, description: All that it refers to.}
        own_bytes: {type: integer, format: int64, description: What deleting it would free.}

    Usage:
      type: object
      properties:
        host: {$ref: "#/components/schemas/Capacity"}
        pool: {$ref: "#/components/schemas/Capacity"}
        pool_grows: {type: boolean}
        data_bytes: {type: integer, format: int64}
        cache_bytes: {type: integer, format: int64}
        backup_bytes: {type: integer, format: int64}
        unreachable_nodes: {type: array, items: {type: string}, description: The nodes that are left out.}
        program_bytes: {type: integer, format: int64}
        images:
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Space"
              - properties:
                  name: {type: string}
                  replaced: {type: boolean}
                  base_bytes: {type: integer, format: int64}
                  template_bytes: {type: integer, format: int64}
        machines:
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Space"
              - properties:
                  name: {type: string}
                  state: {type: string}
                  disk_bytes: {type: integer, format: int64}
                  checkpoint_bytes: {type: integer, format: int64}
                  snapshot_bytes: {type: integer, format: int64}
                  checkpoints:
                    type: array
                    items:
                      allOf:
                        - $ref: "#/components/schemas/Space"
                        - properties:
                            id: {type: string}
        volumes:
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Space"
              - properties:
                  name: {type: string}
                  size_bytes: {type: integer, format: int64}

    Image:
      type: object
      required: [name, source, built_in, default, bytes, config, machines]
      properties:
        name: {type: string}
        digest: {type: string, description: The SHA-256 of the read-only base. A built-in image has none until it is built.}
        source: {type: string}
        built_in: {type: boolean}
        default: {type: boolean, description: Whether a new machine gets it without asking.}
        bytes: {type: integer, format: int64, description: The size of the base with a template's disk and memory.}
        created_at: {type: string, format: date-time}
        config:
          type: object
          properties:
            env: {type: array, items: {type: string}}
            user: {type: string}
            workdir: {type: string}
            entrypoint: {type: array, items: {type: string}}
            cmd: {type: array, items: {type: string}}
            package_hosts: {type: array, items: {type: string}, description: "Where its package managers fetch from, which the egress preset `defaults` allows."}
        machines: {type: array, items: {type: string}, description: Those that were made from an image of this name.}
        template:
          type: object
          description: Only in an image that was saved from a machine.
          properties:
            base: {type: string}
            isolation: {type: string, enum: [vm, gvisor]}
            memory: {type: boolean, description: Whether new machines start with the saved processes running.}
            cpus: {type: integer}
            memory_bytes: {type: integer, format: int64}
            disk_bytes: {type: integer, format: int64}
            processes: {type: integer}

    Bytes: {type: string, format: binary}
    Time: {type: string, format: date-time}
    Name:
      type: string
      description: Lowercase letters, digits and single hyphens, starting with a letter.
      pattern: "^[a-z](-?[a-z0-9])*$"
    Isolation: {type: string, enum: [vm, gvisor]}
    Environment:
      type: object
      description: Variables that every command gets.
      additionalProperties: {type: string}
    URLSettings:
      type: object
      properties:
        auth: {type: string, enum: [sprite, public], description: "`sprite`, the default, needs a credential."}
        private_access: {type: string, enum: [admins, members, org_users], description: "Who opens private URLs. `members`, roost's own, is the default, and `org_users` adds viewers."}
    SelfForks:
      {type: integer, x-roost: true, minimum: 0, description: How many copies the machine and those copies may make from inside. The default is 4.}
    SelfCheckpoints:
      {type: integer, x-roost: true, minimum: 0, description: How many checkpoints made from inside it may keep. The default is 100.}
    Size:
      type: object
      x-roost: true
      description: Sizes to change to. In a machine, those that wait for its next boot.
      properties:
        cpus: {type: integer, minimum: 0}
        memory_bytes: {type: integer, format: int64, minimum: 0}
        disk_bytes: {type: integer, format: int64, minimum: 0}
    Privileges:
      type: object
      additionalProperties: false
      properties:
        profile: {type: string, enum: ["", minimal, standard, privileged]}
        devices: {type: array, items: {type: string}, description: "Those allowed beside the basic ones, as in `/dev/fuse`."}
        noNewPrivileges: {type: boolean}
    Resources:
      type: object
      additionalProperties: false
      properties:
        memory:
          type: object
          required: [limit_mb]
          properties:
            limit_mb: {type: integer, minimum: 32, description: In MiB. A limit above the machine's memory resizes it.}
            autoscale: {type: boolean, description: Kept and returned. Every machine takes memory as it needs it.}
    Config:
      type: object
      properties:
        cpus: {type: integer, minimum: 0}
        ram_mb: {type: integer, minimum: 0, description: In MiB.}
        storage_gb: {type: integer, minimum: 0, description: In GiB.}

    Error:
      type: object
      required: [error, message]
      properties:
        error: {type: string, description: "A code, such as `not_found`. Where `code` is set, it repeats the message."}
        message: {type: string}
        code: {type: string, description: "The errno of a failed file operation, such as `ENOENT`."}
        path: {type: string}
        limit: {type: integer, description: "With a 429, the limit that was met."}
        current_count: {type: integer}
        window_seconds: {type: integer, description: "The time that the limit is for, if it is a rate."}
        retry_after_seconds: {type: integer, description: "Set, like the header Retry-After, if waiting that long is enough."}
        upgrade_available: {type: boolean}

    Server:
      type: object
      required: [version, isolation, isolation_reason]
      properties:
        version: {type: string}
        isolation: {$ref: "#/components/schemas/Isolation"}
        isolation_reason: {type: string, description: Why new machines get that boundary.}
        accel: {type: string, enum: [kvm, tcg]}
        node: {type: string, description: "In a cluster, the node that is described. Only for the operator."}
        hardware:
          type: object
          description: Only for the operator. What the server cannot find out is empty or 0.
          required: [processor, cpus, memory_bytes, hypervisor, arch, kernel, cgroup, pool_filesystem, pool_on_loop]
          properties:
            processor: {type: string}
            cpus: {type: integer}
            memory_bytes: {type: integer, format: int64}
            hypervisor: {type: boolean, description: The host is a virtual machine itself. Only x86 tells.}
            arch: {type: string, example: amd64}
            kernel: {type: string}
            cgroup: {type: integer, enum: [1, 2]}
            pool_filesystem: {type: string, example: xfs}
            pool_on_loop: {type: boolean}
    Timing:
      type: object
      x-roost: true
      description: Where the time of a create, wake, fork or restore went, if `timing` asked for it.
      required: [total_ms, steps]
      properties:
        total_ms: {type: number}
        steps:
          type: array
          description: In the order that they began. They may overlap, and their names may change between releases.
          items:
            type: object
            required: [name, start_ms, took_ms]
            properties:
              name: {type: string}
              start_ms: {type: number, description: From the beginning of the operation.}
              took_ms: {type: number}

    NewMachine:
      type: object
      description: A size that is 0 or left out takes the default. roost's own fields win over `config`.
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        config: {$ref: "#/components/schemas/Config"}
        environment: {$ref: "#/components/schemas/Environment"}
        labels: {type: array, items: {type: string}}
        runtime: {type: string, description: "`default` for the server's default image, or the name of an image, such as `dev`."}
        image: {type: string, x-roost: true, default: base}
        isolation: {type: string, x-roost: true, enum: [auto, vm, gvisor]}
        cpus: {type: integer, x-roost: true, minimum: 0}
        memory_bytes: {type: integer, x-roost: true, format: int64, minimum: 0}
        disk_bytes: {type: integer, x-roost: true, format: int64, minimum: 0}
        processes: {type: integer, x-roost: true, minimum: 0, description: The limit on processes and threads.}
        volumes: {type: array, x-roost: true, maxItems: 16, items: {$ref: "#/components/schemas/Mount"}}
        networks: {type: array, x-roost: true, maxItems: 16, items: {type: string}, description: Private networks to join.}
        network_policy: {allOf: [{$ref: "#/components/schemas/NetworkPolicy"}], x-roost: true, description: "Its own egress policy, from its first instant. Needs the action `policy`."}
        region: {type: string, x-roost: true, description: The region to make it in. The default is any.}
        node: {type: string, x-roost: true, description: "The node to make it on, for the operator."}
        url_settings: {$ref: "#/components/schemas/URLSettings"}
        self_forks: {$ref: "#/components/schemas/SelfForks"}
        self_checkpoints: {$ref: "#/components/schemas/SelfCheckpoints"}

    Machine:
      type: object
      required: [id, name, organization, status, config, labels, created_at, updated_at,
                 state, isolation, isolation_reason, image, cpus, memory_bytes, disk_bytes, processes]
      properties:
        id: {type: string}
        name: {$ref: "#/components/schemas/Name"}
        organization: {type: string}
        status:
          type: string
          enum: [running, warm, cold]
          description: "`warm` is paused. `cold` is hibernated or stopped."
        config: {$ref: "#/components/schemas/Config"}
        environment: {$ref: "#/components/schemas/Environment"}
        labels: {type: array, items: {type: string}}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
        last_running_at: {$ref: "#/components/schemas/Time"}
        last_warming_at: {$ref: "#/components/schemas/Time"}
        state: {type: string, x-roost: true, enum: [running, paused, hibernated, stopped, unreachable]}
        isolation: {type: string, x-roost: true, enum: [vm, gvisor]}
        isolation_reason: {type: string, x-roost: true}
        image: {type: string, x-roost: true}
        cpus: {type: integer, x-roost: true}
        memory_bytes: {type: integer, x-roost: true, format: int64}
        disk_bytes: {type: integer, x-roost: true, format: int64}
        processes: {type: integer, x-roost: true}
        creator: {type: string, x-roost: true, description: The name of the token that made it.}
        creator_token: {type: string, x-roost: true, description: That token's id.}
        creator_email: {type: string, x-roost: true, description: "That token's user, while they are a member."}
        parent: {type: string, x-roost: true, description: The machine that this one was forked from.}
        pending: {$ref: "#/components/schemas/Size"}
        url: {type: string}
        url_settings: {$ref: "#/components/schemas/URLSettings"}
        self_forks: {$ref: "#/components/schemas/SelfForks"}
        self_checkpoints: {$ref: "#/components/schemas/SelfCheckpoints"}
        next_wake_at: {type: string, format: date-time, x-roost: true, description: When a cron entry is next due.}
        volumes: {type: array, x-roost: true, items: {$ref: "#/components/schemas/Attachment"}}
        networks: {type: array, x-roost: true, items: {type: string}, description: The private networks that it is on.}
        node: {type: string, x-roost: true, description: Only in a cluster.}
        region: {type: string, x-roost: true, description: Its node's.}
        unreachable_since: {type: string, format: date-time, x-roost: true, description: Set while its node does not answer.}
        failover:
          type: object
          x-roost: true
          description: Its latest, if it has had one
          required: [from_node, at, backup_taken_at]
          properties:
            from_node: {type: string}
            at: {type: string, format: date-time}
            backup_taken_at: {type: string, format: date-time}
            missing: {type: string, description: A sentence on what may be missing}
            lost_checkpoints: {type: array, items: {type: string}}
            salvaged_checkpoints: {type: array, items: {type: string}}
        backup:
          type: object
          x-roost: true
          description: Only on a server with an object store.
          required: [changed, recoverable, offloaded]
          properties:
            taken_at: {type: string, format: date-time}
            changed: {type: boolean, description: It may hold what the backup lacks}
            recoverable: {type: boolean, description: A backup of the database names this one}
            offloaded: {type: boolean}
            failure: {type: string}
        notes: {type: array, x-roost: true, items: {type: string}, description: "Only in the answer to an import: what did not come along, and what the file has set."}
        sandbox:
          type: object
          x-roost: true
          description: Set if the machine was made through E2B's API.
          required: [id, template, paused, on_timeout, auto_resume]
          properties:
            id: {type: string, description: The id that E2B's SDKs know it by.}
            template: {type: string, description: "The name of its template, or else the id."}
            paused: {type: boolean, description: "It is paused in E2B's sense: it has no deadline, and use wakes it only with auto_resume."}
            deadline: {type: string, format: date-time, description: When its timeout passes. Absent while it is paused.}
            on_timeout: {type: string, enum: [kill, pause], description: A kill destroys the machine.}
            auto_resume: {type: boolean}
            metadata: {type: object, additionalProperties: {type: string}}
        timing: {$ref: "#/components/schemas/Timing"}

    Counts:
      type: object
      required: [name, running, warm, cold]
      properties:
        name: {type: string, description: The organization.}
        running: {type: integer}
        warm: {type: integer}
        cold: {type: integer}
        running_limit: {type: integer, description: Absent if there is none.}
        warm_limit: {type: integer, description: Absent if there is none.}

    Event:
      type: object
      required: [time, type, message]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        type: {type: string}
        message: {type: string}

    Session:
      type: object
      required: [id, command, workdir, created, bytes_per_second, is_active, tty, argv, pid, attached]
      properties:
        id: {type: string, description: Counts from 1 again when the machine boots.}
        command: {type: string}
        workdir: {type: string}
        created: {$ref: "#/components/schemas/Time"}
        bytes_per_second: {type: number, description: "Output, averaged since the start."}
        is_active: {type: boolean, description: The command still runs.}
        last_activity: {$ref: "#/components/schemas/Time"}
        tty: {type: boolean}
        argv: {type: array, x-roost: true, items: {type: string}}
        pid: {type: integer, x-roost: true}
        attached: {type: integer, x-roost: true, description: How many clients follow it.}
        exit_code: {type: integer, x-roost: true, description: Present once it has ended.}

    OutputLine:
      type: object
      x-roost: true
      required: [type]
      properties:
        type: {type: string, enum: [stdout, stderr, exit, error]}
        data: {type: string, format: byte}
        exit_code: {type: integer}
        code: {type: integer, description: The same as `exit_code`.}
        timed_out: {type: boolean}
        status: {type: integer, description: The HTTP status that the error would have had.}
        error: {type: string}
        message: {type: string}

    CodeContext:
      type: object
      x-roost: true
      required: [id, language, dir]
      properties:
        id: {type: string}
        language: {type: string}
        dir: {type: string}
    CodeLine:
      type: object
      x-roost: true
      required: [type]
      properties:
        type:
          type: string
          enum: [started, stdout, stderr, result, exception, keepalive, complete, error]
          description: An `exception` is the code's or its kernel's, and an `error` is the API's.
        context: {type: string, description: With `started`.}
        count: {type: integer, description: "With `started`: the run's number in its context."}
        text: {type: string}
        result:
          type: object
          description: One value, in each format that it has.
          properties:
            main: {type: boolean, description: It is the value of the last expression.}
            text: {type: string}
            html: {type: string}
            markdown: {type: string}
            latex: {type: string}
            svg: {type: string}
            javascript: {type: string}
            png: {type: string, format: byte}
            jpeg: {type: string, format: byte}
            pdf: {type: string, format: byte}
            json: {description: Any value.}
            data: {type: object, description: "A data frame, as a list of values for each column."}
            chart: {type: object, description: "What a matplotlib figure shows, in the form of E2B's SDKs."}
            extra: {type: object, description: "The other formats, by MIME type."}
        exception:
          type: object
          required: [name, value, traceback]
          properties:
            name: {type: string}
            value: {type: string}
            traceback: {type: string}
        status: {type: integer, description: The HTTP status that the error would have had.}
        error: {type: string}
        message: {type: string}
    KillLine:
      type: object
      required: [type]
      properties:
        type: {type: string, enum: [signal, exited, timeout, killed, complete]}
        message: {type: string}
        signal: {type: string}
        pid: {type: integer}
        exit_code: {type: integer, description: "On `complete`, unless the timeout was 0."}
        forced: {type: boolean, x-roost: true, description: SIGKILL was needed.}

    Entry:
      type: object
      required: [name, path, type, size, mode, modTime, isDir]
      properties:
        name: {type: string}
        path: {type: string}
        type: {type: string, enum: [file, directory, symlink]}
        size: {type: integer, format: int64}
        mode: {type: string, pattern: "^[0-7]{4}$"}
        modTime: {$ref: "#/components/schemas/Time"}
        isDir: {type: boolean}

    Checkpoint:
      type: object
      required: [id, create_time, is_auto, memory]
      properties:
        id: {type: string, description: "`v1`, `v2` and so on, or `auto-1` and so on."}
        create_time: {$ref: "#/components/schemas/Time"}
        comment: {type: string}
        is_auto: {type: boolean}
        source_id: {type: string, description: The checkpoint that this one's disk descended from.}
        memory: {type: boolean, x-roost: true, description: It holds the running processes too.}
        from_inside: {type: boolean, x-roost: true, description: The machine made it of itself.}
        parent_id: {type: string, x-roost: true, description: "The checkpoint before it in the tree. Unlike `source_id`, it may have been made at a sleep, and it exists."}
        undoes_id: {type: string, x-roost: true, description: A restore to this checkpoint made it.}
        on_sleep: {type: boolean, x-roost: true, description: It was made as the machine fell asleep.}

    ProgressLine:
      type: object
      description: |
        roost adds to the `complete` line: `checkpoint` is the new one, and after a
        restore `undo` is an automatic checkpoint of what was replaced.
      required: [type, data, time]
      properties:
        type: {type: string, enum: [info, complete]}
        data: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
        undo: {$ref: "#/components/schemas/Checkpoint"}
        timing: {$ref: "#/components/schemas/Timing"}
    FileContext:
      type: object
      properties:
        workingDir: {type: string, description: "Where relative paths start. The default is the image's WORKDIR, or else the home directory."}
        asRoot: {type: boolean, default: false, description: Act as root in place of the user sprite.}

    SourceAndDest:
      type: object
      required: [source, dest]
      properties:
        source: {type: string}
        dest: {type: string, description: "The new name itself, never a directory to put the source in."}

    StateLine:
      type: object
      description: A machine's state, or with `type` a heartbeat.
      required: [timestamp, org]
      properties:
        type: {type: string, enum: [heartbeat]}
        name: {type: string}
        status: {type: string, enum: [running, warm, cold, destroyed]}
        last_running_at: {$ref: "#/components/schemas/Time"}
        last_warming_at: {$ref: "#/components/schemas/Time"}
        timestamp: {$ref: "#/components/schemas/Time"}
        org: {$ref: "#/components/schemas/Counts"}
        id: {type: string, x-roost: true}
        state: {type: string, x-roost: true, enum: [running, paused, hibernated, stopped, unreachable]}
    Task:
      type: object
      required: [name, started_at, expires_at]
      properties:
        name: {type: string}
        started_at: {type: string, format: date-time, description: When it was made or last renewed.}
        expires_at: {type: string, format: date-time}
    OpenPort:
      type: object
      required: [port, address, pid]
      properties:
        port: {type: integer}
        address: {type: string, description: The address that it is bound to.}
        pid: {type: integer, description: "A process that holds the socket, or 0 if none was found."}

    Mount:
      type: object
      required: [volume, path]
      properties:
        volume: {type: string}
        path: {type: string, description: An absolute path in the machine.}
        read_only: {type: boolean}
    Attachment:
      allOf:
        - $ref: "#/components/schemas/Mount"
        - type: object
          properties:
            pending: {type: string, enum: [attach, detach], description: What the machine's next boot does to it.}
    Volume:
      type: object
      required: [id, name, size_bytes, used_bytes, vm_only, created_at, users]
      properties:
        id: {type: string}
        name: {type: string}
        size_bytes: {type: integer, format: int64}
        used_bytes: {type: integer, format: int64, description: "Its space in the pool, with what it shares with clones."}
        vm_only: {type: boolean, description: "A VM has had it writable, so only VMs can use it."}
        cloned_from: {type: string, description: The volume of which a fork made this one.}
        node: {type: string, description: Only in a cluster.}
        region: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        users:
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/Attachment"
              - {type: object, required: [machine], properties: {machine: {type: string}}}
    Relocation:
      type: object
      required: [kind, organization, name]
      properties:
        kind: {type: string, enum: [machine, volume, image]}
        organization: {type: string}
        name: {type: string}
        node: {type: string, description: Where it is now; absent if it was deleted}
        state: {type: string}
        note: {type: string, description: What was lost on the way}
        problem: {type: string, description: Why it has stayed}
    MachineBackup:
      type: object
      properties:
        org: {type: string}
        name: {type: string}
        taken_at: {type: string, format: date-time}
        changed: {type: boolean}
        recoverable: {type: boolean}
        offloaded: {type: boolean}
        failure: {type: string}
    PublishedPort:
      type: object
      required: [port, host_address, host_port, created_at, listening]
      properties:
        port: {type: integer, description: In the machine.}
        host_address: {type: string}
        host_port: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
        listening: {type: boolean, description: False while the server cannot have the host's port.}
        error: {type: string, description: "Why it is not listening, or why the last connection failed."}
    ServiceDefinition:
      type: object
      required: [cmd]
      properties:
        cmd: {type: string, description: "The program alone, looked up in PATH."}
        args: {type: array, items: {type: string}}
        env: {type: object, additionalProperties: {type: string}, description: Added to the machine's environment.}
        dir: {type: string, description: "Relative to the image's WORKDIR or else the home directory, which is also the default."}
        needs: {type: array, items: {type: string}, description: The services that start before this one.}
        http_port: {type: integer, minimum: 1, maximum: 65535, description: Where the machine's URL leads.}
    Service:
      allOf:
        - $ref: "#/components/schemas/ServiceDefinition"
        - type: object
          required: [name, args, needs, state]
          properties:
            name: {type: string}
            state:
              type: object
              required: [name, status, restart_count]
              properties:
                name: {type: string}
                status: {type: string, enum: [stopped, starting, running, stopping, failed]}
                pid: {type: integer}
                started_at: {type: string, format: date-time}
                error: {type: string, description: Why a failed service is not running.}
                restart_count: {type: integer, description: Restarts after a failure since the last start on request or at boot.}
                next_restart_at: {type: string, format: date-time}
    ServiceLine:
      type: object
      required: [type, timestamp]
      properties:
        type: {type: string, enum: [started, stdout, stderr, error, exit, stopping, stopped, complete]}
        timestamp: {type: integer, format: int64, description: Milliseconds since 1970.}
        data: {type: string, description: "An error's text, or a line with its newline. A line over 8 KiB comes in pieces."}
        exit_code: {type: integer, description: On `exit` and `stopped`.}
        log_files:
          type: object
          description: On `complete`. All three name the same file.
          properties:
            stdout: {type: string}
            stderr: {type: string}
            combined: {type: string}
        code: {type: string, x-roost: true, description: "On an `error` that cuts the stream short: the error's code."}
        status: {type: integer, x-roost: true, description: The HTTP status that goes with `code`.}
    Share:
      type: object
      required: [id, url, created_at, expires_at]
      properties:
        id: {type: string}
        url: {type: string, description: The URL that it opens.}
        port: {type: integer, description: Absent for the main URL.}
        link: {type: string, description: The URL with the secret. Only the answer that made the share has it.}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
    Diff:
      type: object
      required: [from, to, changes, truncated]
      properties:
        from: {type: string}
        to: {type: string}
        changes:
          type: array
          items:
            type: object
            required: [path, change, type]
            properties:
              path: {type: string}
              raw_path: {type: string, format: byte, description: "The exact path, given only if it is not UTF-8."}
              change: {type: string, enum: [added, modified, deleted]}
              type: {type: string, enum: [file, directory, symlink, other]}
        truncated: {type: boolean, description: There are more changes than are listed.}
    # Egress

    NetworkPolicy:
      type: object
      required: [rules]
      additionalProperties: false
      description: Without rules it filters nothing, and with any it refuses what they do not allow. docs/egress.md has the precedence.
      properties:
        rules: {type: array, nullable: true, maxItems: 20000, items: {$ref: "#/components/schemas/NetworkRule"}}
        allow_ech: {type: boolean, x-roost: true, description: Admits TLS that offers Encrypted Client Hello even to a host that supports it.}
        within_default: {type: boolean, x-roost: true, description: The machine is held to its organization's default policy as well.}
        source: {type: string, x-roost: true, enum: [machine, organization, none], description: Ignored in a request.}
        included:
          type: object
          x-roost: true
          description: What the presets stand for. Ignored in a request.
          properties:
            image: {type: array, items: {$ref: "#/components/schemas/NetworkRule"}}
            builtin: {type: array, items: {$ref: "#/components/schemas/NetworkRule"}}
    NetworkRule:
      type: object
      additionalProperties: false
      description: Has `include`, or `action` with one of `domain` and `cidr`.
      properties:
        domain: {type: string, description: "`example.com`, `*.example.com` or `*`."}
        cidr: {type: string, x-roost: true, description: An address or a range.}
        ports:
          type: array
          x-roost: true
          minItems: 1
          maxItems: 64
          items: {oneOf: [{type: integer, minimum: 1, maximum: 65535}, {type: string, example: 8000-8100}]}
        action: {type: string, enum: [allow, deny]}
        include: {type: string, enum: [defaults, builtin]}
    NetworkPolicyEdit:
      type: object
      additionalProperties: false
      properties:
        add: {type: array, items: {$ref: "#/components/schemas/NetworkRule"}, description: Each replaces any rule for the same target and ports.}
        remove: {type: array, items: {$ref: "#/components/schemas/NetworkRule"}, description: "Matched by target and ports. The action is ignored, and may be left out."}
        allow_ech: {type: boolean, description: Replaces the policy's.}
    EgressRecord:
      type: object
      required: [host, protocol, outcome, count, first, last]
      properties:
        host: {type: string, description: "A name, or an address that came from none."}
        port: {type: integer}
        protocol: {type: string, enum: [tcp, udp, dns]}
        outcome: {type: string, enum: [reached, refused]}
        reason:
          type: string
          enum: [not_allowed, denied, port_not_allowed, direct_address, name_mismatch, no_name, encrypted_name, unreadable, udp, private_address]
        message: {type: string, description: The reason in words.}
        address: {type: string, description: The latest address that was dialled.}
        count: {type: integer}
        sent: {type: integer}
        received: {type: integer}
        first: {type: string, format: date-time}
        last: {type: string, format: date-time}

    # Connectors

    AccessPolicy:
      type: object
      description: Without `allow_all`, a prefix or a label, no machine is admitted. An unknown field is refused.
      properties:
        allow_all: {type: boolean}
        name_prefix: {type: string}
        sprite_labels: {type: array, items: {type: string}, description: A machine needs all of them.}
        allowed_methods: {type: array, items: {type: string}, x-roost: true}
        allowed_endpoints: {type: array, items: {type: string}, description: "Paths below the base URL. One may end in `*`, and follow a method."}
        blocked_endpoints: {type: array, items: {type: string}}
    ConnectorBasis:
      type: object
      description: What never changes in a connector.
      properties:
        name: {type: string, description: The default is the provider.}
        provider: {type: string, description: "`anthropic`, `github`, `openai`, `slack` or `custom_api`, which is the default."}
        base_api_url: {type: string, example: "https://api.example.com/v2"}
        auth_method: {type: string, enum: [header, custom_header, basic, query_param, url_path]}
        auth_header_name: {type: string}
        auth_header_prefix: {type: string}
        auth_query_param: {type: string}
        auth_username: {type: string, x-roost: true}
        oauth:
          type: object
          x-roost: true
          required: [client_id]
          properties:
            client_id: {type: string}
            authorize_url: {type: string}
            token_url: {type: string}
            scopes: {type: array, items: {type: string}}
    ConnectorChange:
      type: object
      description: A field that is left out stays as it is.
      properties:
        access_policy: {$ref: "#/components/schemas/AccessPolicy"}
        description: {type: string}
        env: {type: array, items: {type: string}, x-roost: true, description: The variables that get the placeholder.}
        api_key: {type: string, description: "An API key, a password or an OAuth access token."}
        access_token: {type: string, description: The same as `api_key`.}
        refresh_token: {type: string}
        client_secret: {type: string, x-roost: true}
    NewConnector:
      allOf:
        - $ref: "#/components/schemas/ConnectorBasis"
        - $ref: "#/components/schemas/ConnectorChange"
    Connector:
      allOf:
        - $ref: "#/components/schemas/ConnectorBasis"
        - type: object
          required: [id, description, connection_type, status, hosts, gateway_base_url, env, placeholder, access_policy, created_at, updated_at]
          properties:
            id: {type: string}
            description: {type: string}
            connection_type: {type: string, enum: [api_key, oauth]}
            status: {type: string, enum: [ready, pending], description: Pending until an OAuth connector has a token.}
            hosts: {type: array, items: {type: string}, x-roost: true, description: All to which the credential goes.}
            gateway_base_url: {type: string}
            env: {type: array, items: {type: string}, x-roost: true}
            placeholder: {type: string, x-roost: true}
            access_policy: {$ref: "#/components/schemas/AccessPolicy"}
            created_at: {type: string, format: date-time}
            updated_at: {type: string, format: date-time}
    ConnectorAnswer:
      type: object
      required: [connection]
      properties:
        connection: {$ref: "#/components/schemas/Connector"}
    ConnectorList:
      type: object
      required: [connections]
      properties:
        connections: {type: array, items: {$ref: "#/components/schemas/Connector"}}
    ConnectorAuthorization:
      type: object
      required: [authorize_url, state]
      properties:
        authorize_url: {type: string}
        state: {type: string}
    ConnectorCallback:
      type: object
      required: [code, state]
      properties:
        code: {type: string}
        state: {type: string}
        access_policy: {$ref: "#/components/schemas/AccessPolicy"}

    # Private networks

    Network:
      type: object
      required: [name, created_at, members]
      properties:
        name: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        members:
          type: array
          description: The machines that the token covers, in order of name.
          items:
            type: object
            required: [machine, address]
            properties:
              machine: {type: string}
              address: {type: string, format: ipv4, description: "The same on every network, and never another machine's."}

    # Organizations, members and tokens
    Role: {type: string, enum: [admin, member, viewer]}
    Action:
      type: string
      description: docs/teams.md says what each allows. No token can be given `operate`.
      enum: [read, create, destroy, exec, lifecycle, checkpoint, configure, expose, policy, visit, images, volumes, tokens, usage, audit, admin, metrics, operate]
    Organization:
      type: object
      required: [name]
      properties:
        name: {type: string}
        created_at: {type: string, format: date-time}
    Member:
      type: object
      required: [user_id, email, role, signed_in, added_at]
      properties:
        user_id: {type: string}
        email: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        signed_in: {type: boolean, description: The user has signed in with the server's provider.}
        added_at: {type: string, format: date-time}
    NewToken:
      type: object
      additionalProperties: false
      description: A limit that is left out is that of the caller's token.
      properties:
        name: {type: string, maxLength: 128}
        description: {type: string, description: The Sprites SDKs' word for `name`.}
        invite_code: {type: string, description: Ignored.}
        email: {type: string, description: The member whose token it is. Another than the caller takes an admin.}
        role: {$ref: "#/components/schemas/Role"}
        operator: {type: boolean}
        standalone: {type: boolean, description: "It has no user, and outlasts the caller's token. For the operator, and members who are admins."}
        actions: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Action"}}
        prefix: {type: string}
        labels: {type: array, maxItems: 16, items: {type: string}}
        max_machines: {type: integer, minimum: 1}
        expires_in: {type: string, description: A duration such as `720h`.}
    Token:
      type: object
      required: [id, name, organization, role, operator, all_actions, created_at]
      properties:
        token: {type: string, description: "The secret, only in the answer that makes it."}
        id: {type: string}
        name: {type: string}
        organization: {type: string}
        user_id: {type: string}
        email: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        operator: {type: boolean}
        actions: {type: array, description: All that it may do now., items: {$ref: "#/components/schemas/Action"}}
        all_actions: {type: boolean, description: It is not limited by action.}
        prefix: {type: string}
        labels: {type: array, items: {type: string}}
        max_machines: {type: integer, description: The lowest of its own count and its makers'.}
        made_by: {type: string, description: "The id of the token that made it, and that it ends with."}
        standalone: {type: boolean}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}

    # Signing in

    # Limits and usage

    Limits:
      type: object
      description: Null means no limit, and 0 allows nothing.
      properties:
        creations: {type: integer, nullable: true, description: New machines in any creation_window_seconds.}
        creation_window_seconds: {type: integer, minimum: 1, maximum: 86400}
        running: {type: integer, nullable: true}
        warm: {type: integer, nullable: true}
        disk_bytes: {type: integer, nullable: true}
        runtime_seconds: {type: integer, nullable: true, description: Of all machines in a calendar month.}

    Standing:
      type: object
      required: [organization, limits, renews_at, allowance_spent, disk_full]
      properties:
        organization: {type: string}
        limits: {$ref: "#/components/schemas/Limits"}
        used:
          type: object
          description: Absent for a token that is limited by prefix or label.
          required: [creations, running, warm, disk_bytes, runtime_seconds]
          properties:
            creations: {type: integer}
            running: {type: integer}
            warm: {type: integer}
            disk_bytes: {type: integer}
            runtime_seconds: {type: integer}
        renews_at: {type: string, format: date-time, description: When the runtime next counts from zero.}
        allowance_spent: {type: boolean}
        disk_full: {type: boolean}

    UsageAmounts:
      type: object
      required: [running_seconds, cpu_seconds, memory_mib_seconds, stored_mib_seconds, stored_bytes, written_bytes, egress_bytes, received_bytes]
      properties:
        running_seconds: {type: number}
        cpu_seconds: {type: number}
        memory_mib_seconds: {type: integer}
        stored_mib_seconds: {type: integer}
        stored_bytes: {type: integer, description: What is stored now. It is 0 in the lines of a divided report.}
        written_bytes: {type: integer}
        egress_bytes: {type: integer}
        received_bytes: {type: integer}
        cost: {type: string, description: "A decimal number, if there are prices."}

    UsageReport:
      type: object
      required: [since, until, lines, total]
      properties:
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
        currency: {type: string}
        prices: {type: object, additionalProperties: {type: string}}
        total: {$ref: "#/components/schemas/UsageAmounts"}
        lines:
          type: array
          items:
            allOf:
              - $ref: "#/components/schemas/UsageAmounts"
              - type: object
                required: [organization]
                properties:
                  start: {type: string, format: date-time}
                  organization: {type: string}
                  kind: {type: string, enum: [machine, builds, volume, image]}
                  id: {type: string}
                  name: {type: string}
                  labels: {type: array, items: {type: string}}
                  created_at: {type: string, format: date-time}
                  deleted_at: {type: string, format: date-time}
    # Audit log, events, webhooks and metrics
    AuditEntry:
      type: object
      description: docs/audit.md explains the fields.
      required: [id, time, organization, actor, operation, outcome, count]
      properties:
        id: {type: integer}
        time: {type: string, format: date-time}
        organization: {type: string}
        actor:
          type: object
          properties:
            user_id: {type: string}
            email: {type: string}
            token: {type: string, description: The token's name.}
            token_id: {type: string}
            machine: {type: string, description: Set if a machine acted.}
            operator: {type: boolean}
        via: {type: string}
        source: {type: string}
        operation: {type: string}
        machine: {type: string}
        target: {type: string}
        outcome: {type: string, enum: [ok, started, refused, failed]}
        error: {type: string}
        request: {type: string}
        count: {type: integer}
        detail: {type: object, additionalProperties: {type: string}}
    OrgEvent:
      type: object
      description: A heartbeat has only the required fields.
      required: [id, time, type]
      properties:
        id: {type: integer}
        time: {type: string, format: date-time}
        type: {type: string}
        organization: {type: string}
        machine: {type: string}
        machine_id: {type: string}
        labels: {type: array, items: {type: string}}
        message: {type: string}
        detail: {type: object, additionalProperties: {type: string}}
    Webhook:
      type: object
      required: [name, origin, types, created_at, position, behind, delivered, abandoned, failures]
      properties:
        name: {type: string}
        origin: {type: string, description: The URL's scheme and host.}
        types: {type: array, items: {type: string}}
        created_at: {type: string, format: date-time}
        secret: {type: string, description: Only in the answer that makes it.}
        position: {type: integer, description: The id of the last event that is done with.}
        behind: {type: integer, description: The events of any type since position.}
        delivered: {type: integer}
        abandoned: {type: integer}
        failures: {type: integer, description: The attempts since the last that succeeded.}
        last_success_at: {type: string, format: date-time}
        last_failure_at: {type: string, format: date-time}
        last_error: {type: string}
