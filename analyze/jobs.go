package analyze

import "github.com/verbatim-hpc/verbatim/schema"

// Jobs groups processes by the launch that they were part of. They must be in order of rank and start.
func Jobs(processes []*schema.Process) [][]*schema.Process { return schema.Jobs(processes) }
