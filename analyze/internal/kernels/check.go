// Package kernels checks the atomics that kernels and host threads make on the memory they share.
package kernels

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// checker judges what one process's atomics are lowered to.
type checker struct {
	*op.Process
	ledger *ledger.Ledger
}

// New returns what takes a process's events and judges its atomics, or nil if it logged none.
func New(process *op.Process, findings *ledger.Ledger) *lower.Kernels {
	if !lower.LogsAtomics(process.Process) {
		return nil
	}
	return lower.NewKernels(process, checker{process, findings})
}

// Release implements lower.KernelSink.
func (c checker) Release(memory *op.SharedMemory) {
	for word, all := range memory.Words {
		for _, atomics := range splitAtSyncs(all, memory.Syncs) {
			c.judge(&history{c, memory, word, atomics})
		}
	}
}

// Skip implements lower.KernelSink.
func (c checker) Skip(verdict op.Verdict, atomics int64) { c.ledger.Count(verdict, op.Call{}, atomics) }
