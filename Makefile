# "make" builds the command and the recorder. "make demo" and "make test" also install what they need.

CFLAGS ?= -O2 -g
RECORDER_FLAGS := -std=gnu11 -D_GNU_SOURCE -fPIC -fvisibility=hidden -fwrapv -fno-strict-aliasing -Wall -Wextra \
	-fno-builtin-bcmp -Ibuild/generated -iquote capture
GENERATED := $(addprefix build/generated/,table.h table.c wrappers.c ucp.c shmem.c)
C_SOURCES := capture/digest.c $(wildcard capture/sketch/*.c capture/abi/*.c capture/recorder/*.c capture/recorder/*/*.c)
C_HEADERS := $(wildcard capture/*.h capture/sketch/*.h capture/abi/*.h capture/abi/*.def capture/recorder/*.h capture/recorder/*/*.h)
OBJECTS := $(patsubst %.c,build/objects/%.o,$(C_SOURCES) $(filter %.c,$(GENERATED)))

.PHONY: all bin/verbatim demo test test-long soak bench lint lint-go lint-recorder format docs clean
all: bin/verbatim lib/libverbatim.so

include $(wildcard */rules.mk */*/rules.mk)

bin/verbatim:
	go build -o $@ ./cmd/verbatim

$(GENERATED) &: $(filter-out %_test.go,$(wildcard schema/*.go capture/internal/generate/*))
	@mkdir -p build/generated
	go run ./capture/internal/generate build/generated

# The compiler's warnings are kept, so that make lint need not compile everything again.
build/objects/%.o: %.c $(C_HEADERS) build/generated/table.h
	@mkdir -p $(@D)
	@echo cc $<
	@$(CC) $(RECORDER_FLAGS) $(CFLAGS) -c $< -o $@ 2>$@.warnings; status=$$?; cat $@.warnings >&2; exit $$status

# Thousands of wrappers that only pass their arguments on.
build/objects/build/generated/%.o: CFLAGS += -O1 -g0

lib/libverbatim.so: $(OBJECTS)
	@mkdir -p lib
	@echo link $@
	@$(CC) $(CFLAGS) -shared -static-libgcc -Wl,-z,defs,-z,now,--exclude-libs,ALL \
		-Wl,--wrap=memcpy,--wrap=memcmp $^ -o $@ -ldl -lpthread

# Go goes first, or parallel jobs would each compile its libraries.
BUILD = $(MAKE) --no-print-directory bin/verbatim && $(MAKE) --no-print-directory -j $$(nproc) all

demo:
	@scripts/install demo
	@$(BUILD)
	@traces/demo.sh

# A test that is slow, or needs more than compilers and the communication libraries, is named TestSlow... and is left to
# test-long. ./traces takes longest, so it starts first.
test:
	@scripts/install test
	@$(BUILD)
	go test -count=1 -vet=off -skip '^TestSlow' -timeout 14m ./traces ./...

# Every test, each with all of its cases.
test-long:
	@scripts/install test-long
	@$(BUILD)
	go test -count=1 -timeout 90m -p 1 -tags long ./...

# Three followed jobs of 20 minutes, side by side.
soak:
	@scripts/install test
	@$(BUILD)
	go test -count=1 -v -tags soak -run '^TestSoak$$' -parallel 3 -timeout 50m ./traces

bench:
	@scripts/install bench
	@$(BUILD)
	go test -run '^$$' -bench . -benchtime 3x -timeout 40m ./traces

lint: lint-go lint-recorder

lint-go:
	@scripts/install lint
	.tools/lint/bin/golangci-lint run ./...

lint-recorder: $(OBJECTS)
	@scripts/install lint
	@! cat $(addsuffix .warnings,$(sort $(OBJECTS) $(CALL_PATH))) | grep .
	clang-format --dry-run -Werror $(C_SOURCES) $(filter %.h,$(C_HEADERS))

format:
	go fmt ./...
	clang-format -i $(C_SOURCES) $(filter %.h,$(C_HEADERS))

# Writes the parts of the manual that are lists in the code.
docs:
	go run ./internal/coverage > docs/coverage.md
	go run ./analyze/internal/manual docs

clean:
	rm -rf bin lib build
