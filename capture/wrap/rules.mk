# rocSHMEM's symbols, and what "verbatim link-flags" gives to the linker. rocSHMEM exists only for x86-64.

ROCSHMEM_GENERATED := $(addprefix build/generated/,rocshmem_names.h rocshmem.def rocshmem.symbols rocshmem.options)

$(ROCSHMEM_GENERATED) &: $(filter-out %_test.go,$(wildcard schema/*.go capture/internal/rocshmem/*.go capture/internal/rocshmem/*/*.go))
	@mkdir -p build/generated
	go run ./capture/internal/rocshmem/generate build/generated

lint-recorder build/objects/build/generated/shmem.o build/objects/capture/recorder/shmem/rocshmem.o: $(ROCSHMEM_GENERATED)

ifeq ($(shell uname -m),x86_64)
all: lib/libverbatim-rocshmem.a
endif

# There are hundreds of stubs, so they are made again only when the list of symbols has really changed.
lib/verbatim-rocshmem.options: build/generated/rocshmem.options
	@mkdir -p lib
	@cmp -s $< $@ || cp $< $@

lib/libverbatim-rocshmem.a: lib/verbatim-rocshmem.options $(addprefix capture/wrap/,bind.c wrap.h stub.s)
	@echo link $@
	@rm -rf build/stubs $@ && mkdir -p build/stubs
	@$(CC) -D_GNU_SOURCE -O2 -fPIC -Wall -Wextra -c capture/wrap/bind.c -o build/stubs/bind.o
	@n=0; while read -r symbol; do \
		n=$$((n + 1)); sed "s/SYMBOL/$$symbol/g" capture/wrap/stub.s | $(AS) -o build/stubs/$$n.o || exit; \
	done < build/generated/rocshmem.symbols
	@$(AR) rcs $@ build/stubs/*.o

.PHONY: lint-wrap format-wrap
lint: lint-wrap
lint-wrap:
	@scripts/install lint
	clang-format --dry-run -Werror $(wildcard capture/wrap/*.[ch])

format: format-wrap
format-wrap:
	clang-format -i $(wildcard capture/wrap/*.[ch])
