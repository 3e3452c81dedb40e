# See CONTRIBUTING.md. Targets that need root use sudo when they do not have it.

SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$(PATH)")
export CGO_ENABLED := 0

RUNSC := .tools/runsc-$(firstword $(shell cat internal/driver/gvisor/runsc/* | cksum))/runsc
LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
SQLC := github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1
required = $(shell sed -n 's|.*$1 \(v[^ ]*\).*|\1|p' go.mod)
TEMPL := github.com/a-h/templ/cmd/templ@$(call required,github.com/a-h/templ)
PROTOC_GO := google.golang.org/protobuf/cmd/protoc-gen-go@$(call required,google.golang.org/protobuf)
PROTOC_CONNECT := connectrpc.com/connect/cmd/protoc-gen-connect-go@$(call required,connectrpc.com/connect)
NFPM := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
# A tool's directory is named after its version, so a new version is built anew.
tool = .tools/$(lastword $(subst @, ,$1))/$(notdir $(firstword $(subst @, ,$1)))

.PHONY: up down build programs package clients test test-slow fuzz soak soak-scale lint lint-console lint-kernels generate pages protocols demo cluster bench parts servers clean

up: programs
	@$(SUDO) bin/roost setup --check
	@$(MAKE) --silent bin/runsc
	@$(SUDO) bin/roost up

down: programs
	@$(SUDO) bin/roost down

build: programs bin/runsc

programs:
	@scripts/need-go.sh
	@scripts/step.sh "Building roost" go build -ldflags=-s -o bin/ ./cmd/roost ./cmd/roost-agent

bin/runsc: $(RUNSC)
	@mkdir -p bin && cp --remove-destination $< $@

$(RUNSC):
	@scripts/need-go.sh
	@mkdir -p $(@D)
	@scripts/step.sh "Building runsc (once; it takes minutes)" go run ./tools/runsc -o $@

define install
$(call tool,$1):
	@scripts/need-go.sh
	@GOBIN="$$(abspath $$(@D))" scripts/step.sh "Building $$(@F) (once; it takes minutes)" go install -ldflags=-s $1
endef
$(foreach package,$(LINT) $(SQLC) $(TEMPL) $(NFPM) $(PROTOC_GO) $(PROTOC_CONNECT),$(eval $(call install,$(package))))

# ARCH=arm64 cross-builds, VERSION=v1.2.3 overrides git's, and DIST is where the files go.
package: $(call tool,$(NFPM)) $(if $(ARCH),,$(RUNSC))
	@NFPM=$< RUNSC=$(if $(ARCH),,$(RUNSC)) scripts/package.sh server linux/$(or $(ARCH),$(shell go env GOHOSTARCH))

clients:
	@scripts/need-packages.sh zip
	@scripts/package.sh client darwin/arm64 darwin/amd64 windows/amd64

# Host packages, the base image and the guest kernel, kept for tests, demo and bench.
parts: build
	@go mod download
	@$(SUDO) go run ./tools/prepare

SDK := test/sdk/node_modules
$(SDK): test/sdk/package-lock.json
	@scripts/need-packages.sh node=nodejs npm
	@scripts/step.sh "Installing the SDKs" npm ci --prefix test/sdk --ignore-scripts --loglevel=error
	@touch $@

# The database and the object store that tests start.
SEAWEEDFS := .tools/seaweedfs-4.09
servers: $(SEAWEEDFS)/bin/weed
	@scripts/need-packages.sh $(if $(wildcard /usr/lib/postgresql/*/bin/initdb),,initdb=postgresql)

$(SEAWEEDFS)/bin/weed:
	@scripts/need-conda.sh $(SEAWEEDFS) $(subst -,=,$(notdir $(SEAWEEDFS))) weed

# "make lint" vets the code, and other packages' tests would be built only to run nothing.
GO_TEST := go test -vet=off
having = $(shell grep -rl --include='*_test.go' --exclude-dir=node_modules '^func $1' . | xargs dirname | sort -u)

test: parts servers $(SDK)
	@scripts/need-packages.sh pebble ssh=openssh-client rsync git
	$(SUDO) $(GO_TEST) -parallel 3 -timeout 45m ./test/... ./...

test-slow: parts servers $(SDK)
	@scripts/need-packages.sh chromium systemd-analyze=systemd ip=iproute2 ssh=openssh-client rsync git
	$(SUDO) $(GO_TEST) -p 1 -parallel 3 -timeout 70m -tags slow -run '^TestSlow' $(call having,TestSlow)

fuzz:
	scripts/fuzz.sh

soak: parts servers $(SDK) fuzz
	@scripts/need-packages.sh pebble chromium ip=iproute2 ssh=openssh-client rsync git
	$(SUDO) $(GO_TEST) -parallel 2 -timeout 8h -tags slow,soak -run '^TestSoak' -skip '^TestSoakScale$$' $(call having,TestSoak)
	$(SUDO) $(GO_TEST) -parallel 2 -timeout 2h -tags slow,soak -skip '^Test(Slow|Soak)' ./test/e2e
	@$(MAKE) --no-print-directory soak-scale

# It has the host to itself, for its timings.
soak-scale: parts
	$(SUDO) $(GO_TEST) -v -timeout 3h -tags slow,soak -run '^TestSoakScale$$' ./test/e2e $(ARGS)

lint: $(call tool,$(LINT)) $(SDK) lint-console lint-kernels
	@scripts/need-packages.sh shellcheck
	go vet -tags slow,soak ./...
	$< run
	go mod tidy -diff
	npm run --prefix test/sdk --silent lint
	$(SDK)/.bin/tsc --project examples/e2b
	$(SDK)/.bin/eslint --config test/sdk/eslint.console.js examples/e2b
	shellcheck .ci/run scripts/*.sh packaging/deb/* test/install/testdata/*.sh internal/image/recipes/*.sh internal/catalog/template/*.sh

CONSOLE := internal/frontend/console
lint-console: $(call tool,$(TEMPL)) $(SDK)
	$< generate -log-level warn -check -path $(CONSOLE)
	$(SDK)/.bin/tsc --project $(CONSOLE)/static
	$(SDK)/.bin/eslint --config test/sdk/eslint.console.js $(CONSOLE)/static/js

# The code that runs in machines: the interpreter's kernels, and all Python.
KERNELS := internal/agent/interpreter/kernels
PYTHON = $(shell find internal test tools -name node_modules -prune -o -name '*.py' -print)
lint-kernels: $(SDK)
	@scripts/need-packages.sh flake8 mypy shellcheck
	flake8 --config scripts/python-lint.ini $(PYTHON)
	mypy --config-file scripts/python-lint.ini $(PYTHON)
	$(SDK)/.bin/tsc --project $(KERNELS)/node
	$(SDK)/.bin/eslint --config test/sdk/eslint.console.js $(KERNELS)/node
	shellcheck $(KERNELS)/bash/*.sh

generate: $(call tool,$(SQLC)) pages protocols
	$< generate --file internal/store/sqlc.yaml

pages: $(call tool,$(TEMPL))
	$< generate -log-level warn -path $(CONSOLE)

ENVD := internal/frontend/e2b/envd
protocols: $(call tool,$(PROTOC_GO)) $(call tool,$(PROTOC_CONNECT))
	@scripts/need-packages.sh protoc=protobuf-compiler $(if $(wildcard /usr/include/google/protobuf/timestamp.proto),,libprotobuf-dev)
	protoc $(addprefix --plugin=,$^) --proto_path=$(ENVD) --go_out=paths=source_relative:$(ENVD) \
		--connect-go_out=paths=source_relative,package_suffix,simple:$(ENVD) $(ENVD)/*/*.proto

demo: parts
	@$(SUDO) go run ./tools/demo

cluster: parts servers
	@$(SUDO) go run ./tools/cluster

bench: parts servers
	@scripts/need-packages.sh podman runc nginx=nginx-light wrk ssh=openssh-client
	@$(SUDO) go run ./tools/bench $(ARGS)

clean:
	rm -rf bin dist .tools $(SDK)
