# The linker takes it as a script.
lib/libverbatim.so: capture/recorder/ofi/version.ld

# What every call runs through is optimised as one unit, where the compiler can do that.

CALL_PATH := $(addprefix build/objects/capture/,digest.o $(addprefix recorder/,$(addsuffix .o, \
	allocation arrival buffer call descriptor event evidence guard_bytes journal_writer layout manifest map memory observe recorder \
	own_accesses safe_copy settings short_entry site cached_malloc threads timeline transfer \
	$(addprefix mpi/,accesses arguments collectives comms file_accesses intercept messages operators requests status types waits windows))))
AS_ONE_UNIT := -flto -flto-partition=one -r -flinker-output=nolto-rel

ifeq ($(shell $(CC) $(AS_ONE_UNIT) -x c /dev/null -o /dev/null 2>/dev/null && echo yes),yes)
OBJECTS := $(filter-out $(CALL_PATH),$(OBJECTS)) build/objects/call_path.o
# Pairing fields in vector registers stalls on the stores that have just written them one by one.
$(CALL_PATH): RECORDER_FLAGS += -flto -fno-tree-slp-vectorize

build/objects/call_path.o: $(CALL_PATH)
	@echo link $@
	@$(CC) $(RECORDER_FLAGS) $(CFLAGS) $(AS_ONE_UNIT) $^ -o $@ 2>$@.warnings; status=$$?; cat $@.warnings >&2; exit $$status
endif
