# Every target builds the same way, so that they share their artifacts.
CARGO ?= cargo
FLAGS := --release --workspace --locked

.PHONY: build demo simulate test lint

build:
	@tests/install-packages.sh build
	$(CARGO) build $(FLAGS)

demo: build
	@tests/install-packages.sh lab
	@$(or $(CARGO_TARGET_DIR),target)/release/demo

# `make simulate ARGS="--show 7"` shows one cluster's report.
simulate: build
	@$(or $(CARGO_TARGET_DIR),target)/release/simulate $(ARGS)

# `make test ONLY=reach` runs the tests whose names hold that word.
test: build
	@tests/install-packages.sh lab test
	$(CARGO) test $(FLAGS) --no-fail-fast $(ONLY)

lint:
	@tests/install-packages.sh build lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(FLAGS) --all-targets -- -D warnings
	git grep -lzE '^#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs -0 shellcheck
