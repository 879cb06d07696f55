/* A stand-in for rocprofiler-register, as it answers when no tool is loaded. */
#include <stdint.h>

enum { NO_TOOLS = 1 };

int rocprofiler_register_library_api_table(const char *name, uint32_t (*import)(void), uint32_t version,
                                           void **tables, uint64_t table_count, uint64_t *id) {
    (void)name, (void)import, (void)version, (void)tables, (void)table_count;
    static uint64_t libraries;
    *id = ++libraries;
    return NO_TOOLS;
}
