# "make sanitize" runs test programs under a recorder built with AddressSanitizer and with ThreadSanitizer.

.PHONY: sanitize
sanitize: all build/sanitize/address/lib/libverbatim.so build/sanitize/thread/lib/libverbatim.so
	go test -count=1 -tags sanitize -timeout 20m ./traces/sanitizers

# The generated wrappers only pass their arguments on, and would take minutes to instrument. The code in loader/, and what
# it calls, runs before a sanitizer has started. sanitized_program.c would hide the recorder's copies from it.
EARLY_SOURCES := $(filter capture/recorder/loader/% %/fault_handler.c %/fence.c %/device/imports.c %/device/names.c,$(C_SOURCES))
UNINSTRUMENTED := $(filter build/objects/build/%,$(OBJECTS)) $(EARLY_SOURCES:%.c=build/objects/%.o)
build/sanitize/%/lib/libverbatim.so: lib/libverbatim.so
	@mkdir -p $(@D)
	@ln -sfn ../../../bin $(@D)/../bin
	@echo cc -fsanitize=$*
	@$(CC) $(RECORDER_FLAGS) -O1 -g1 -fno-omit-frame-pointer -fsanitize=$* -fsanitize-recover=address -shared \
		$(filter-out $(EARLY_SOURCES) %/sanitized_program.c,$(C_SOURCES)) $(UNINSTRUMENTED) -o $@ -ldl -lpthread
