# Small programs that run beside a rank, or before it.

HELPER_SOURCES := $(wildcard capture/helpers/*.c)
HELPER_FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra

.PHONY: lint-helpers format-helpers
all: $(patsubst capture/helpers/%.c,lib/verbatim-%,$(HELPER_SOURCES))
lint: lint-helpers
format: format-helpers

lib/verbatim-guard lib/verbatim-start lib/verbatim-sentinel: lib/verbatim-%: capture/helpers/%.c capture/journal.h
	@mkdir -p lib
	@echo link $@
	@$(CC) $(HELPER_FLAGS) $(CFLAGS) $< -o $@

lint-helpers:
	@scripts/install lint
	$(CC) $(HELPER_FLAGS) -O2 -Werror -fsyntax-only $(HELPER_SOURCES)
	clang-format --dry-run -Werror $(HELPER_SOURCES)

format-helpers:
	clang-format -i $(HELPER_SOURCES)
