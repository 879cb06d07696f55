SWEEP_OWN := $(wildcard internal/selftest/sweep/*.[ch])
SWEEP_SOURCES := $(filter %.c,$(SWEEP_OWN)) replay/interpreter/library.c replay/interpreter/memory.c capture/abi/abi.c
SWEEP_FLAGS := -std=gnu11 -D_GNU_SOURCE -fno-strict-aliasing -Wall -Wextra -iquote capture -iquote replay/interpreter

.PHONY: lint-sweep format-sweep
all: lib/verbatim-sweep
lint: lint-sweep
format: format-sweep

# Findings name its lines, so it keeps them, and no call is merged with another. Open MPI's OpenSHMEM
# finds the program's variables by _end, which the linker exports unasked only if it sees that library.
lib/verbatim-sweep: $(SWEEP_OWN) $(SWEEP_SOURCES) $(wildcard replay/interpreter/*.h capture/abi/*) capture/recorder/ucp/api.h
	@mkdir -p lib
	@echo link $@
	@$(CC) $(SWEEP_FLAGS) $(CFLAGS) -g -O1 $(SWEEP_SOURCES) -o $@ -Wl,--export-dynamic-symbol=_end -ldl -lpthread

lint-sweep:
	@scripts/install lint
	$(CC) $(SWEEP_FLAGS) -O2 -Werror -o /dev/null $(SWEEP_SOURCES) -ldl -lpthread
	clang-format --dry-run -Werror $(SWEEP_OWN)

format-sweep:
	clang-format -i $(SWEEP_OWN)
