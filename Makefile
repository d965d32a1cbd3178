# Every target does its own set-up. `scripts/tools` says where outside programs come from.
DEV = $(or $(CARGO_TARGET_DIR),target)/debug/maint-dev

.PHONY: bench build demo test simulate lint generate dist image test-neighbours test-node test-upgrade

build:
	cargo build --locked --workspace

# STAY=1 keeps the cluster up afterwards.
demo: build
	@$(DEV) demo $(if $(STAY),--stay)

# The tests mostly wait for the cluster, so more of them run at once than there may be cores. Most of the processor time is
# the API server's and kubectl's, and GOGC trades some of it for memory.
test: build
	@for set in control-plane helm3 helm4 tofu helmfile alertmanager prometheus faketime; do scripts/tools $$set >/dev/null || exit 1; done
	GOGC=500 RUST_TEST_THREADS=$${RUST_TEST_THREADS:-4} cargo test --locked --workspace --no-fail-fast

# Beside the real controllers in the folder MAINT_NEIGHBOURS; CONTRIBUTING.md lists them. TEST=word picks some tests.
test-neighbours: build
	GOGC=300 cargo test --locked --workspace --test neighbours -- --nocapture $(TEST)

# Histories of the queue under faults, from these seeds; `make test` plays the first 100.
# Unoptimised, they would take three times as long.
SEEDS ?= 0..10000
simulate:
	SEEDS=$(SEEDS) cargo --config profile.dev.package.maint-core.opt-level=2 \
		test --locked --workspace --test logic simulation -- --nocapture

lint: build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --test node --test neighbours -- -D warnings
	cargo check --locked --package maint-core
	$(DEV) generate --check
	scripts/lint

generate: build
	$(DEV) generate

# PARTS="load writes defaults requests queue releases teams commands" chooses among them.
# It measures the static webhook that the image has.
RELEASE = $(or $(CARGO_TARGET_DIR),target)/release
bench:
	IMAGE= TARGET= scripts/image
	cargo build --locked --release --workspace --bin maint-dev --bin kubectl-maint
	cp --remove-destination $(RELEASE)/../$$(rustc --print host-tuple)/release/maint-webhook $(RELEASE)
	$(RELEASE)/maint-dev bench $(PARTS)

dist:
	scripts/dist

# IMAGE=registry.example.com/maint-webhook:TAG gives it another name.
image:
	scripts/image

# Needs root. The tests take turns, since each installs and removes the product. TEST=word picks some of them.
test-node: build
	IMAGE= scripts/image
	@for set in helm3 helm4; do scripts/tools $$set >/dev/null || exit 1; done
	cargo test --locked --workspace --test node --no-run
	scripts/real-node dist/maint-webhook.tar -- cargo test --frozen --workspace --test node -- --test-threads 1 --nocapture $(TEST)

# Needs root, and a Git checkout that has the commit FROM. That release is built unoptimised, from a copy of our build,
# which has most of its dependencies.
FROM ?= 2c2d7bb
BUILT = $(abspath $(or $(CARGO_TARGET_DIR),target))
RELEASED = $(BUILT)/released-$(FROM)
test-upgrade: build
	IMAGE= scripts/image
	test -d $(RELEASED)/manifests || { mkdir -p $(RELEASED)/target && \
		tar -cC $(BUILT) --format posix --exclude incremental --exclude clusters debug | tar -xC $(RELEASED)/target && \
		git archive $(FROM) | tar -xm -C $(RELEASED); }
	cd $(RELEASED) && CARGO_TARGET_DIR=target cargo build --locked --workspace --bin kubectl-maint --bin maint-webhook && \
		LIBRARIES=$$(ldd target/debug/maint-webhook | grep -o '/[^ ]*') $(CURDIR)/scripts/pack-image \
			target/debug/maint-webhook maint-released:$$(sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml) image.tar
	cargo test --locked --workspace --test node --no-run
	MAINT_RELEASED=$(RELEASED) scripts/real-node dist/maint-webhook.tar $(RELEASED)/image.tar -- \
		cargo test --frozen --workspace --test node -- --ignored --nocapture upgrading
