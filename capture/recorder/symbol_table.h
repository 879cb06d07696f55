/* The symbols that a module does not export. */
#ifndef VERBATIM_SYMBOL_TABLE_H
#define VERBATIM_SYMBOL_TABLE_H

#include "module.h"

/* Returns the address of a symbol in the module's .symtab; or NULL, for example if the file was stripped. */
void *symbol_table_find(const struct module *module, const char *name);

#endif
