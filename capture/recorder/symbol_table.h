/* The symbols that a module does not export. */
#ifndef VERBATIM_SYMBOL_TABLE_H
#define VERBATIM_SYMBOL_TABLE_H

#include "module.h"

/* Where a symbol that the module's file defines is loaded; or NULL, as when the file was stripped. */
void *symbol_table_find(const struct module *module, const char *name);

#endif
