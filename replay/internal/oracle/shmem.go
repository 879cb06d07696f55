package oracle

import "github.com/verbatim-hpc/verbatim/replay/internal/script"

func coversElsewhere(op *script.Op, a *access) (local, remote bool) { return false, false }
func (r *run) signal(own *rank, a *access)                          {}
func (r *run) watch(own *rank, op *script.Op)                       {}
func (r *run) isSatisfied(own *rank, op *script.Op) bool            { return true }
