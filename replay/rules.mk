INTERPRETER_SOURCES := $(wildcard replay/interpreter/*.c) capture/abi/abi.c
INTERPRETER_HEADERS := $(wildcard replay/interpreter/*.h)
INTERPRETER_GENERATED := build/generated/table.h build/generated/rocshmem.def
INTERPRETER_FLAGS := -std=gnu11 -D_GNU_SOURCE -fwrapv -fno-strict-aliasing -Wall -Wextra -iquote capture -Ibuild/generated

.PHONY: lint-interpreter format-interpreter
all: lib/verbatim-replay
lint: lint-interpreter
format: format-interpreter

# Open MPI's OpenSHMEM finds the program's global variables by its symbol _end.
lib/verbatim-replay: replay/rules.mk $(INTERPRETER_GENERATED) $(INTERPRETER_SOURCES) $(INTERPRETER_HEADERS) $(wildcard capture/abi/*.h capture/abi/*.def) \
		capture/atomics/log.h replay/interpreter/atomics_kernel.ptx
	@mkdir -p lib
	@echo link $@
	@$(CC) $(INTERPRETER_FLAGS) $(CFLAGS) $(INTERPRETER_SOURCES) -Wl,--export-dynamic-symbol=_end -o $@ -ldl -lpthread

lint-interpreter: $(INTERPRETER_GENERATED)
	@scripts/install lint
	$(CC) $(INTERPRETER_FLAGS) -O2 -Werror -o /dev/null $(INTERPRETER_SOURCES) -ldl -lpthread
	clang-format --dry-run -Werror $(INTERPRETER_SOURCES) $(INTERPRETER_HEADERS)

format-interpreter:
	clang-format -i $(INTERPRETER_SOURCES) $(INTERPRETER_HEADERS)

.PHONY: replay-ptx
replay-ptx:
	clang-15 -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_60 \
		-Xclang -target-feature -Xclang +ptx60 -O2 -S replay/interpreter/atomics_kernel.cu -o replay/interpreter/atomics_kernel.ptx
