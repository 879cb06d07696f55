/* The line of a Python program that a call comes from. */
#ifndef VERBATIM_PYTHON_SITE_H
#define VERBATIM_PYTHON_SITE_H

#include "site.h"

/* Returns the site of this thread's innermost Python line that is not in an installed package. It is NULL
 * if the thread runs no Python of a version from 3.11 to 3.14. */
struct site *python_site(void);

#endif
