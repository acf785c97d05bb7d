# Every target builds the same way, so that they share their artifacts.
CARGO ?= cargo
FLAGS := --release --workspace --locked
# Tests that create users are marked as ignored, because a lab without root has only one user.
AS_ROOT := $(if $(filter 0,$(shell id -u)),-- --include-ignored)

# Labs mostly wait, so more of them than there are cores can run at once.
export RUST_TEST_THREADS ?= 4

.PHONY: bench build dist demo from-git fuzz kernel recent-slurm released simulate test lint

build:
	@tests/install-packages.sh build
	$(CARGO) build $(FLAGS)

# A .deb, an .rpm and a tarball in dist/.
dist: build
	@tests/install-packages.sh dist
	@packaging/dist.sh

demo:
	@tests/install-packages.sh build lab
	$(CARGO) build --profile demo --locked --bin netcheck --bin demo --bin lab-traffic
	@$(or $(CARGO_TARGET_DIR),target)/demo/demo

# `cargo install --git`, and a check with what it installed.
from-git: build
	@tests/install-packages.sh lab
	@CARGO="$(CARGO)" tests/from-git.sh

# `make bench ARGS=scale` runs one part.
bench: build
	@tests/install-packages.sh lab test bench
	@NETCHECK_RELEASED="$$(CARGO="$(CARGO)" tests/released/build.sh abbc2aa 3)/netcheck" \
		$(or $(CARGO_TARGET_DIR),target)/release/bench $(ARGS)

# `make simulate ARGS="--show 7"` shows one cluster's report.
simulate: build
	@$(or $(CARGO_TARGET_DIR),target)/release/simulate $(ARGS)

# `make test ONLY=reach` runs the tests whose names hold that word.
test: dist
	@tests/install-packages.sh lab test
	$(CARGO) test $(FLAGS) --tests --no-fail-fast $(ONLY) $(AS_ROOT)

# The promises to users of each release. `make released ONLY=upgrade` runs some of the tests.
released: build
	@tests/install-packages.sh lab test released
	@CARGO="$(CARGO)" AS_ROOT="$(AS_ROOT)" tests/released/run.sh $(ONLY)

# Bonds, VLANs, VRFs, netem and tunnels, under Debian's kernel in QEMU. `make kernel ONLY=vrf` runs one test.
kernel: build
	@tests/install-packages.sh lab test kernel
	@CARGO="$(CARGO)" tests/kernel/boot.sh $(ONLY)

# The tests that need a real Slurm, under a recent one.
recent-slurm: build
	@tests/install-packages.sh lab recent-slurm
	@CARGO="$(CARGO)" tests/recent-slurm.sh $(ONLY)

# `make fuzz FUZZ_SECONDS=600 ONLY=report` runs one target for longer.
fuzz:
	@tests/install-packages.sh build fuzz
	@fuzz/run.sh $(or $(FUZZ_SECONDS),20) $(ONLY)

lint:
	@tests/install-packages.sh build lint fuzz
	$(CARGO) fmt --all --check
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy $(FLAGS) --all-targets -- -D warnings
	$(CARGO) clippy $(FLAGS) --test released --test kernel -- -D warnings
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --locked -- -D warnings
	git grep -lzE '^#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs -0 shellcheck --external-sources
	cd ansible && ansible-lint </dev/null
