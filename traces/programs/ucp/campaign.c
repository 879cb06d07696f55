/* The UCP workload of ../../campaign. */
#include "../patches.h"
#include "mapping.h"

static void put_patch(const void *source, size_t size, size_t offset) {
    put(source, size / sizeof(int), right, offset / sizeof(int));
}

static void get_patch(void *result, size_t size, size_t offset) {
    get(result, size / sizeof(int), right, offset / sizeof(int));
}

static void fetch_and_add(const void *operand, void *result, size_t offset) {
    MUST(atomic(UCP_ATOMIC_OP_ADD, operand, result, sizeof(long), right, remote(right, 0) + offset));
}

static void add_patch(const void *operand, size_t size, size_t offset) {
    (void)operand, (void)size, (void)offset;
    give_up("UCP has no", "accumulate");
}

static void end_epoch(void) { settle(); }

SCENARIO(patches) {
    mapping = map(NULL, WINDOW_BYTES);
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    MUST(ucp_mem_query(mapping, &attributes));
    exposed = attributes.address;
    fill_window(exposed);
    trade_keys();
    run_patches(exposed);
    close_mapping();
}
