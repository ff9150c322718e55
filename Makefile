PYTHON ?= python3
BIN := .venv/bin
COVERAGE := $(BIN)/coverage
# One process for each core. A file stays in one of them, so that its fixtures are made once.
PARALLEL := --numprocesses=auto --maxprocesses=4 --dist=loadfile
# These cut a call off at each of its steps, with a new guest each time. make test-libvirt runs them.
CUT_OFFS := unit/libvirt/test_cut_offs.py \
	unit/libvirt/test_kept_disks.py::test_a_detached_disk_stays_wherever_the_delete_is_cut_off
MKDOCS := NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs
MEASURED := --cov --cov-report=
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate pyproject.toml

# The suites start the operator hundreds of times, and would compile it anew for each.
unexport PYTHONDONTWRITEBYTECODE

# The control planes and kubectl then use a fifth less CPU, and a third more memory.
test test-e2e test-kuttl test-slow: export GOGC ?= 400

.DEFAULT_GOAL := help
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: setup
setup: .venv/.installed $(if $(shell pkg-config --modversion libvirt 2>/dev/null),.venv/.libvirt) ## Build .venv from the locked dependencies

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.installed: pyproject.toml requirements/dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements/dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	@touch $@

# libvirt-python has no wheel, and builds only where libvirt's headers are.
.venv/.libvirt: requirements/runtime.txt | .venv/.installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $< libvirt-python
	@touch $@

.PHONY: lock
lock: | $(BIN)/uv ## Lock the dependencies again after a change to pyproject.toml
	$(LOCK) --all-extras --group dev --no-emit-package libvirt-python --output-file requirements/dev.txt
	$(LOCK) --extra ec2 --extra libvirt --extra proxmox --constraint requirements/dev.txt --output-file requirements/runtime.txt

# Each suite waits for much of its time, so two run at once, the longest first.
# Coverage follows the tests' own processes and kuttl's operator and mock. Following every child
# process would make each start half as slow again.
.PHONY: test
test: setup ## Run the linters and the unit, kuttl and e2e suites, on the sandbox
	@$(COVERAGE) erase
	@CLUSTER=embedded $(MAKE) --no-print-directory --jobs=2 --output-sync --keep-going \
		SIDE_BY_SIDE=1 test-measured test-e2e test-kuttl lint test-seeds lint-config
	@$(COVERAGE) combine --quiet
	$(COVERAGE) report --fail-under=90 $(if $(wildcard .venv/.libvirt),,--omit='*/libvirt*')

.PHONY: sandbox
sandbox: setup ## Run a control plane with the CRDs and no operator, until Ctrl-C
	@$(BIN)/python -m e2e.harness.sandbox

.PHONY: test-e2e
test-e2e: setup ## Run e2e/ with real processes; CLUSTER=embedded|kind or KUBECONFIG picks the cluster
	COVERAGE_FILE=.coverage.e2e $(BIN)/pytest e2e --ignore=e2e/libvirt --ignore=e2e/node -m 'not slow' \
		$(PARALLEL) $(if $(SIDE_BY_SIDE),$(MEASURED))

.PHONY: test-slow
test-slow: setup ## Run the tests that are too slow for make test
	$(BIN)/pytest unit e2e --ignore=e2e/libvirt -m slow

.PHONY: test-libvirt
test-libvirt: setup ## Boot real guests on a private libvirtd; run ci/install-libvirt.sh first
	$(BIN)/pytest e2e/libvirt e2e/test_one_manifest.py -k libvirt --timeout=1800 --verbose
	$(BIN)/pytest $(CUT_OFFS) unit/libvirt/test_storage_cut_offs.py

.PHONY: test-kuttl
test-kuttl: setup ## Run kuttl-tests/, or only SCENARIOS; the cluster is picked as for test-e2e
	$(if $(SIDE_BY_SIDE),COVERAGE_PROCESS_START=$(CURDIR)/pyproject.toml) \
		$(BIN)/python -m e2e.harness.scenarios $(SCENARIOS)

.PHONY: sweep
sweep: setup ## Kill the operator at each write and provider call, or LIFE=storage, or ONLY=resize; takes minutes
	@$(BIN)/python -m e2e.harness.sweep $(if $(BACKEND),--backend=$(BACKEND)) \
		$(if $(LIFE),--life=$(LIFE)) $(if $(EVERY),--every=$(EVERY)) $(if $(ONLY),--only='$(ONLY)')

.PHONY: chaos
chaos: setup ## Churn OBJECTS=1000 through FAULTS=50 kills and freezes; also SEED, and LOGS=DIR
	@$(BIN)/python -m e2e.harness.chaos $(if $(OBJECTS),--objects=$(OBJECTS)) \
		$(if $(FAULTS),--faults=$(FAULTS)) $(if $(SEED),--seed=$(SEED)) $(if $(LOGS),--logs='$(LOGS)')

.PHONY: bench
bench: setup ## Race against Go and kopf, then run 10,000 objects; needs go and about two hours
	@$(BIN)/python -m bench $(ARGS)

.PHONY: demo
demo: setup ## Run a control plane, the mock and the operator, and make a machine
	@$(BIN)/vmoperator demo

# Packaging. docs/reference/installation.md describes these variables, and BASE_IMAGE, ENGINE, MOCK and WAIT.
IMAGE ?= vmoperator:dev
export IMAGE

.PHONY: image
image: ## Build IMAGE with docker, podman or buildah
	@ci/image.sh

.PHONY: install
install: setup ## Apply the CRDs to kubectl's current cluster
	@$(BIN)/python -m ci.deploy install

.PHONY: deploy
deploy: setup ## Apply the CRDs, the roles and the operator, as IMAGE; MOCK=1 adds the mock provider
	@$(BIN)/python -m ci.deploy deploy --image="$$IMAGE" --wait="$$WAIT" $(if $(filter-out 0 false no,$(MOCK)),--mock)

.PHONY: undeploy
undeploy: setup ## Remove the operator, unless objects still hold machines
	@$(BIN)/python -m ci.deploy undeploy

.PHONY: uninstall
uninstall: setup ## Remove the CRDs, unless objects still hold machines
	@$(BIN)/python -m ci.deploy uninstall

.PHONY: dist
dist: setup ## Put the wheel, the chart and install.yaml for IMAGE into dist/
	@$(BIN)/python -m ci.dist --image="$$IMAGE"

.PHONY: record-release
record-release: setup ## Record in unit/releases/ what HEAD, or COMMIT, stores and documents
	@$(BIN)/python -m unit.releases $(or $(COMMIT),HEAD)

.PHONY: lint-config
lint-config: setup ## Check the chart, the alert rules, the workflows and their scripts
	$(BIN)/python -m ci.lint_config

.PHONY: test-image
test-image: setup ## Build the image with buildah and run the operator in it; needs root
	@ci/with-image.sh $(BIN)/python -m ci.check_image

.PHONY: test-node
test-node: setup ## Run the image as Pods under a kubelet in QEMU, upgrade it and run kuttl; needs root
	@ci/install-node.sh
	@ci/with-image.sh $(BIN)/pytest e2e/node --timeout=0 --verbose --capture=no

.PHONY: test-deployed
test-deployed: setup ## Build the image, deploy it on kind and run kuttl against it; needs Docker
	@ENGINE=docker ci/image.sh
	$(BIN)/python -m ci.check_deployed "$$IMAGE"

.PHONY: generate
generate: setup ## Write the files that are generated from the code
	$(BIN)/python -m ci.generate

.PHONY: docs
docs: setup ## Build the manual into site/, with search; any broken link fails it
	$(MKDOCS) build

.PHONY: picture
picture: setup ## Run real commands on the sandbox, and draw their output into docs/terminal.svg
	$(BIN)/python -m ci.picture

.PHONY: lint
lint: setup ## Run ruff, mypy and import-linter, and check generated files and the manual
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m ci.generate --check
	$(MKDOCS) build

.PHONY: test-unit test-measured test-seeds
test-unit: test-measured test-seeds ## Run unit/, which needs no cluster

# Pure code, of which every line and branch must be tested.
COMMA := ,
DECISIONS := kinds/*/decide.py kinds/*/status.py \
	$(patsubst %,kinds/machine/%.py,address_messages addresses adoption attachments blueprint claims \
		converge differences failed_launch interfaces known_hosts made_from messages observation \
		owned probe probe_addresses readiness rebuild rename restart rollback ssh_keys) \
	$(patsubst %,kinds/pool/%.py,batch member_update membership placement replacement volumes) \
	$(patsubst %,external/%.py,absences claims create delete dependencies guards identity messages \
		observation storage) \
	$(patsubst %,tenancy/%.py,access address_view catalogue quota usage)

test-measured: setup
	COVERAGE_FILE=.coverage.unit $(BIN)/pytest unit --quiet --ignore=unit/simulation -m 'not slow' \
		$(addprefix --deselect=,$(CUT_OFFS)) $(PARALLEL) $(MEASURED) -p unit.harness.untraced
	$(COVERAGE) report --data-file=.coverage.unit --fail-under=100 \
		--include='$(subst $() ,$(COMMA),$(addprefix src/vmoperator/,$(DECISIONS)))'

# Coverage would make the simulation three times slower, and the decisions are covered without it.
test-seeds: setup
	$(BIN)/pytest unit/simulation --quiet -m 'not slow'

.PHONY: test-pythons
test-pythons: setup ## Run the unit and login tests on the oldest and newest Python, or ONLY=newest
	$(BIN)/python -m ci.pythons $(if $(ONLY),--only='$(ONLY)') -- \
		$(addprefix --deselect=,$(CUT_OFFS)) $(PARALLEL)

.PHONY: simulate
simulate: setup ## Run the simulation for SEEDS (50000) seeds, or replay one SEED
	$(BIN)/python -m unit.simulation $(if $(SEEDS),--seeds $(SEEDS)) $(if $(SEED),--seed $(SEED))

.PHONY: mutants
mutants: setup ## Remove one safeguard at a time, or ONLY=fence or simulation, and show which test notices
	$(BIN)/python -m unit.mutants '$(ONLY)'
