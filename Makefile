# `make test` is what CI runs, and `make test-all` adds the long runs. Each of their parts is also a target.

# The Debian packages that the tests need.
PACKAGES := busybox-static cpio gcc gdb hostname ibverbs-providers iproute2 kmod libc6-dev libfabric-dev libibverbs-dev libmpich-dev \
	libopenmpi-dev libpmix-dev libucx-dev mount mpich munge nftables openmpi-bin openssh-client openssh-server pkg-config procps qemu-system-x86 \
	qemu-user slurm-wlm strace util-linux xz-utils
PACKAGES += binutils git clang-14 libbpf-dev llvm-14

# Every build tag in the tree. They are linted and vetted together, and the long run vets each alone.
TAGS := verbs pmix ofi ucx

# What must build without cgo.
PLATFORMS := linux/amd64 linux/arm64 darwin/arm64

# The packages that are also tested as arm64 code.
ARM64_TESTS := ./btl/ring ./service/internal/topiclog ./pml/base/match ./internal/coll/reduce

# Race builds are slow to start, and these suites start thousands of processes. `make race-all` has them too.
NOT_RACED := /test/(bench|docs|surface|chaos|cluster|hosts|process|registry|service|trace)$$
RACED = $(shell go list ./... | grep -Ev '$(NOT_RACED)')

# The directories of the Go files that have a line that matches a pattern.
with = $(sort $(dir $(shell grep -rlE --include='*.go' --exclude-dir=testdata --exclude-dir=unixbtl '$(1)' .)))

# What the race detector's run does not cover: the suites above, and packages that do something else without it.
PLAIN = $(sort $(filter-out $(RACED),$(shell go list ./...)) $(shell go list $(call with,race\.Enabled|AllocsPerRun|^//go:build.*!race)))

FUZZTIME ?= 5s

LINT_VERSION := 2.12.2
LINT_DIR := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/volley/golangci-lint-$(LINT_VERSION)
GOLANGCI_LINT ?= $(LINT_DIR)/bin/golangci-lint

# Each set of flags compiles the tree anew. Releases are built with -trimpath, so everything is.
export GOFLAGS := $(filter-out -trimpath,$(GOFLAGS)) -trimpath

# CI=true turns a test's skip into a failure. Nothing is cached, because Go's cache cannot see the programs
# that a test builds and starts. Vetting has its own target.
GO_TEST := CI=true GORACE=atexit_sleep_ms=0 go test -p 2 -count 1 -vet off

.PHONY: test test-long test-all outside packages linter libraries lint vet vet-each-tag darwin cross plain unit race race-all
.PHONY: arm64 pmix verbs fabrics fuzz generate generated compare install-test dist

# Two parts run at a time, since tests spend half of theirs waiting. The longest start first.
PARTS := $(MAKE) --jobs 2 --output-sync

test: libraries
	+$(PARTS) verbs race plain fabrics lint vet outside install-test darwin generated

test-long: libraries
	+TEST_ALL=1 $(PARTS) verbs unit fabrics pmix install-test arm64 cross vet-each-tag

test-all: test
	$(MAKE) test-long

# These targets run only tools, which are quicker when they collect less garbage.
libraries lint vet vet-each-tag darwin cross: export GOGC = 400
libraries lint vet vet-each-tag darwin cross: export GOMEMLIMIT = 3GiB

# Two parts that started together would both compile what they share.
libraries: packages
	for race in false true; do go list -race=$$race -export ./cmd/volley ./internal/testing/harness >/dev/null || exit; done

packages:
	scripts/install-packages $(PACKAGES)

# Building it takes minutes, so conda-forge's build is used where there is micromamba.
linter:
	test -x "$(GOLANGCI_LINT)" || micromamba create -qy -p "$(LINT_DIR)" -c conda-forge golangci-lint=$(LINT_VERSION) || \
		GOBIN="$(LINT_DIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

# Go caches cgo's output with the paths of the checkout that made it, and these tools open those. A flag without effect keeps checkouts apart.
lint vet vet-each-tag: GOFLAGS += -gcflags=github.com/volley/volley/cgo/...=-D=$(firstword $(shell pwd | cksum))

# The second run has the packages with files that the first does not see: those for other systems and processors, or for no tag.
lint: packages linter
	"$(GOLANGCI_LINT)" run --allow-parallel-runners $(addprefix --build-tags=,$(TAGS)) ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 "$(GOLANGCI_LINT)" run --allow-parallel-runners \
		$$(go list -tags '$(TAGS)' -f '{{if .IgnoredGoFiles}}{{.Dir}}{{end}}' ./...)

vet: packages
	go vet ./...
	go vet -tags '$(TAGS)' ./...

vet-each-tag: packages
	for tag in $(TAGS); do go vet -tags $$tag ./... || exit; done

# install-test builds the command without cgo for this machine.
darwin:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/volley

cross:
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build ./... || { echo "failed for $$platform" >&2; exit 1; }; \
	done

# The eBPF objects are committed, so that users need no clang. `generated` checks that they are current.
generate: packages
	cmd/volley/internal/trace/generate

generated: packages
	cmd/volley/internal/trace/generate --check

# Each suite of processes would otherwise link the command for itself.
WITH_COMMAND = bin=$$(mktemp -d) && trap 'rm -rf $$bin' EXIT && chmod 755 $$bin && \
	go build -buildvcs=false $(1) -o $$bin/volley ./cmd/volley && HARNESS_VOLLEY=$$bin/volley

unit: packages
	$(call WITH_COMMAND) $(GO_TEST) ./...
	cd examples/unixbtl && $(GO_TEST) ./...

plain: packages
	$(call WITH_COMMAND) $(GO_TEST) $(PLAIN)

race: export CGO_ENABLED = 1
race: packages
	$(call WITH_COMMAND,-race) $(GO_TEST) -race $(RACED)

race-all: packages
	CGO_ENABLED=1 $(GO_TEST) -race ./...

arm64: packages
	CGO_ENABLED=0 GOARCH=arm64 $(GO_TEST) -exec qemu-aarch64 $(ARM64_TESTS)

pmix: packages
	CGO_ENABLED=1 $(GO_TEST) -tags pmix -run PMIx ./test/cluster

verbs: packages
	test/rxe/test
	CGO_ENABLED=1 $(GO_TEST) -tags verbs,ofi,ucx ./test/model

fabrics: packages
	test/fabrics/test

# Not a test: it measures volley beside the MPI on the PATH. `make compare ARGS=-h` lists its options.
compare:
	go run ./bench/compare $(ARGS)

# A module of its own, which ./... leaves out.
outside: packages linter
	cd examples/unixbtl && go vet ./... && CGO_ENABLED=1 $(GO_TEST) -race ./...
	cd examples/unixbtl && "$(GOLANGCI_LINT)" run --allow-parallel-runners ./...

install-test: packages
	test/install/test

# Release archives, in dist/. VERSION is the checkout's unless it is given.
dist:
	scripts/dist dist '$(VERSION)'

fuzz:
	scripts/fuzz $(FUZZTIME)
	cd examples/unixbtl && ../../scripts/fuzz $(FUZZTIME)
