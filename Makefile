PYTHON ?= python3
PORT ?= 8080
BIN := .venv/bin
UV := $(BIN)/uv
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
CONDA := micromamba create --quiet --yes --override-channels -c conda-forge
CDK_READY := node_modules/.package-lock.json
PEERS := 'apscheduler<4' sqlalchemy huey 'celery[redis]' 'pgqueuer[asyncpg]' procrastinate \
	'oban; python_version >= "3.12"' 'psycopg[binary]' uvloop
# Oban is left out of the benchmarks unless this is Python 3.12 or later.
PEER_PYTHON ?= $(BIN)/python
STORES ?= postgres mysql redis mongodb
NOT_QUICK := backends/aws celery cluster console deploy examples functions infra runtime/processes runtime/server testing
# The tests that lean most on each dependency.
LOWEST_TESTS := api/routes/test_metrics.py api/test_bad_input.py api/test_contract.py \
	api/test_payloads.py backends/aws/test_dynamodb.py backends/aws/test_faults.py \
	backends/postgres/test_notifications.py backends/test_codec.py backends/test_servers.py \
	backends/postgres/test_store.py base/test_jsontext.py cli/commands/test_apply.py \
	celery/test_canvas.py celery/test_tasks.py cli/jobs/test_commands.py cli/test_help.py \
	django/test_backend.py functions/test_telemetry.py \
	infra/test_bundling.py infra/test_scheduler.py runtime/processes/test_crashes.py \
	runtime/server/test_connections.py runtime/server/test_startup.py sdk/client/test_retries.py \
	sdk/test_app.py sdk/test_payloads.py targets/handlers/test_otel.py \
	targets/webhook/test_requests.py targets/webhook/test_signatures.py testing/test_plugin.py \
	timing/cron timing/test_calendars.py
NEWEST_TESTS := api/test_contract.py base celery/test_tasks.py django functions/test_telemetry.py \
	runtime/processes/test_crashes.py runtime/server/test_startup.py sdk/test_app.py \
	sdk/test_payloads.py targets/handlers timing
TEST_TOOLS := cronsim|cryptography|hypothesis|pytest-(django|timeout|xdist)|sentry-sdk

# The tests start Python many times, and each start would compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs stores snapshots soak bugs run test test-quick test-long test-lowest test-newest test-upgrade lint bench lock cdk deploy

run: .venv/.run
	$(BIN)/duebell serve --app examples.hello.app:app --port $(PORT)

# Three processes for two cores, as many tests wait for a program that they have started.
test: .venv/.dev $(CDK_READY) .tools/ministack/.ready
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

# The tests that start no other program, on SQLite. Leaves out moto, and the few that take long.
test-quick: .venv/.dev
	$(BIN)/pytest -n 2 -m "not slow" $(addprefix --ignore=tests/,$(NOT_QUICK)) $(ARGS)

# The tests that would take `make test` past ten minutes.
test-long: .venv/.dev $(CDK_READY) .tools/ministack/.ready
	$(BIN)/pytest -n 3 --dist loadgroup -m long $(ARGS)

# With each dependency at the lowest version that pyproject.toml allows. Their own dependencies
# are at the newest, and warn of how these old versions call them.
test-lowest: .tools/lowest/.ready
	.tools/lowest/bin/pytest -n 2 --dist loadgroup -m "" -W ignore::DeprecationWarning \
		$(or $(ARGS),$(addprefix tests/,$(LOWEST_TESTS)))

# On Python 3.14, which is Lambda's default, and Django 6. Needs micromamba. Hypothesis warns
# there of its own code.
test-newest: .tools/newest/.ready
	.tools/newest/bin/pytest -n 2 --dist loadgroup -m "" \
		-W 'ignore:It looks like `register_random`' $(or $(ARGS),$(addprefix tests/,$(NEWEST_TESTS)))

# Upgrades servers and stacks of each release, with jobs in flight. It needs the git history.
test-upgrade: .venv/.dev $(CDK_READY) .tools/ministack/.ready
	$(BIN)/pytest -n 3 --dist loadgroup tests/upgrade $(ARGS)

# A real cluster under faults, and the simulation, at length. For other seeds:
# `make soak CLUSTER_ARGS="--seed 2" ARGS="--first-seed 5000"`.
soak: .venv/.dev
	for store in $(STORES); do $(BIN)/python -m tests.cluster --store $$store $(CLUSTER_ARGS) || exit; done
	$(BIN)/python -m tests.simulation --jobs 1000000 --jobs-per-seed 120 $(ARGS)

bugs: .venv/.dev
	$(BIN)/python -m tests.simulation --bugs

# The servers that Debian lacks, for `make test-long`, `make soak` and `make bench`. Needs micromamba.
stores: $(addprefix .tools/stores/,mysql-server valkey-server mongodb)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site in dist/manual. A broken link fails it.
docs: .tools/docs/.ready
	NO_MKDOCS_2_WARNING=1 .tools/docs/bin/mkdocs build

# Records what the manual shows of the API, the Python names and the CLI. It refuses to record a
# break, unless the top release in CHANGELOG.md has the broken name in backticks.
snapshots: .venv/.dev
	$(BIN)/python -m tests.compat.snapshot

# `make bench ARGS="burst creating --runs 1"` runs a part. Celery needs redis-server on PATH.
bench: .venv/.dev $(CDK_READY) .tools/ministack/.ready .tools/bench/.ready
	$(BIN)/python -m benchmarks $(ARGS)

# All that `npx cdk` needs.
cdk: .venv/.dev $(CDK_READY)

deploy: cdk
	node_modules/.bin/cdk deploy $(ARGS)

# Pins what is new in pyproject.toml. `make lock ARGS=--upgrade` moves every pin.
lock: $(UV)
	$(COMPILE) pyproject.toml --all-extras --group dev $(ARGS) -o requirements/dev.txt
	$(COMPILE) --group lambda -c requirements/dev.txt -o infra/duebell_cdk/requirements.txt
	echo ministack | $(COMPILE) - $(ARGS) -o requirements/ministack.txt
	printf '%s\n' 'mkdocs<2' mkdocs-material | $(COMPILE) - $(ARGS) -o requirements/docs.txt
	printf '%s\n' $(PEERS) | $(COMPILE) - $(ARGS) -o requirements/bench.txt

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c requirements/dev.txt uv

.venv/.run: pyproject.toml requirements/dev.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python -c requirements/dev.txt -e .
	touch $@

.venv/.dev: pyproject.toml requirements/dev.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python -r requirements/dev.txt -e .
	touch $@

$(CDK_READY): package-lock.json
	npm ci --loglevel=error --no-audit --no-fund
	touch $@

.tools/lowest/.ready: Makefile pyproject.toml requirements/dev.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/lowest
	grep -E '^($(TEST_TOOLS))==' requirements/dev.txt | $(UV) pip install --quiet \
		--python .tools/lowest/bin/python --resolution lowest-direct \
		-r - -r pyproject.toml --all-extras -e . 'opentelemetry-sdk>=1.20'
	touch $@

.tools/newest/.ready: pyproject.toml requirements/dev.txt | $(UV)
	rm -rf $(@D)
	$(CONDA) --prefix $(abspath $(@D)) python=3.14
	$(UV) pip install --quiet --python $(@D)/bin/python -r requirements/dev.txt -e .
	$(UV) pip install --quiet --python $(@D)/bin/python 'django==6.1.*'
	touch $@

.tools/stores/%:
	$(CONDA) --prefix $(abspath $@) $*

# Programs that do not share .venv. The AWS emulator, for one, pins its own botocore.
.tools/%/.ready: requirements/%.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(@D)
	$(UV) pip install --quiet --python $(@D)/bin/python -r $<
	touch $@

# The schedulers that the benchmarks compare with. They are no dependency of Duebell's.
.tools/bench/.ready: requirements/bench.txt | $(UV)
	$(UV) venv --quiet --clear --python $(PEER_PYTHON) .tools/bench
	$(UV) pip install --quiet --python .tools/bench/bin/python -r requirements/bench.txt
	touch $@
