# The header is only ever compiled into programs, so this has just its formatting.

.PHONY: lint-atomics format-atomics
lint: lint-atomics
lint-atomics:
	@scripts/install lint
	clang-format --dry-run -Werror $(wildcard capture/atomics/*.h)

format: format-atomics
format-atomics:
	clang-format -i $(wildcard capture/atomics/*.h)

$(filter build/objects/capture/recorder/kernels/%,$(OBJECTS)): capture/atomics/log.h
