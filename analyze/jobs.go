package analyze

import "github.com/verbatim-hpc/verbatim/schema"

// Jobs sorts processes, which are in order of rank and start, into the launches that they were part of.
func Jobs(processes []*schema.Process) [][]*schema.Process { return schema.Jobs(processes) }
