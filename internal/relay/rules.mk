RELAY_SOURCES := internal/relay/program/relay.c replay/interpreter/library.c capture/abi/abi.c
RELAY_FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -iquote capture -iquote replay/interpreter

.PHONY: lint-relay format-relay bench-large
all: lib/verbatim-relay
lint: lint-relay
format: format-relay

lib/verbatim-relay: $(RELAY_SOURCES) $(wildcard replay/interpreter/*.h capture/abi/*.h capture/abi/*.def)
	@mkdir -p lib
	@echo link $@
	@$(CC) $(RELAY_FLAGS) $(CFLAGS) $(RELAY_SOURCES) -o $@ -ldl

lint-relay:
	@scripts/install lint
	$(CC) $(RELAY_FLAGS) -O2 -Werror -o /dev/null $(RELAY_SOURCES) -ldl
	clang-format --dry-run -Werror $(firstword $(RELAY_SOURCES))

format-relay:
	clang-format -i $(firstword $(RELAY_SOURCES))

bench-large: all
	LARGE=1 go test -run '^$$' -bench CheckALargeTrace -benchtime 1x -timeout 30m ./traces
