#include "symbol_table.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memory.h"

static bool fits(uint64_t offset, uint64_t length, size_t size) {
    return offset <= size && length <= size - offset;
}

static uintptr_t search(const char *file, size_t size, const char *name) {
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)file;
    if (size < sizeof *header || !fits(header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)), size))
        return 0;
    const ElfW(Shdr) *sections = (const ElfW(Shdr) *)(file + header->e_shoff);
    size_t length = strlen(name) + 1;
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB || table->sh_link >= header->e_shnum ||
            !fits(table->sh_offset, table->sh_size, size))
            continue;
        const ElfW(Sym) *symbols = (const ElfW(Sym) *)(file + table->sh_offset);
        for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
            uint64_t text = sections[table->sh_link].sh_offset + symbols[i].st_name;
            if (symbols[i].st_shndx != SHN_UNDEF && fits(text, length, size) &&
                memcmp(file + text, name, length) == 0)
                return symbols[i].st_value;
        }
    }
    return 0;
}

void *symbol_table_find(const struct module *module, const char *name) {
    int file = open(module->path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    struct stat status;
    void *bytes =
        fstat(file, &status) == 0 ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    close(file);
    if (bytes == MAP_FAILED)
        return NULL;
    /* The file may have been built again since it was loaded, and then its addresses are another program's.
     */
    const ElfW(Ehdr) *loaded = (const ElfW(Ehdr) *)module->start;
    size_t head = MIN((size_t)status.st_size, MEMORY_PAGE);
    uintptr_t value = memcmp(bytes, loaded, head) == 0 ? search(bytes, status.st_size, name) : 0;
    munmap(bytes, status.st_size);
    return value ? (void *)(module->bias + value) : NULL;
}
