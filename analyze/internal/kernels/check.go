// Package kernels checks the atomics that GPU kernels and host threads make on the memory they share.
//
//  1. The atomics on each word are split into histories, at the points where the host waited for a GPU, since the
//     program may well store to the word there.
//  2. A history passes if some order of its atomics explains every value that they found (package linearize).
//  3. Plain stores are not logged, and could explain any other history. So a failure is reported only if it has a
//     pattern that the stores of a correct program do not produce (explain.go). Otherwise it counts as unchecked.
package kernels

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// checker judges one process's atomics. It implements lower.KernelSink.
type checker struct {
	*op.Process
	ledger *ledger.Ledger
}

// New returns a lowering that checks the atomics in the events that it is given. It returns nil if the process logged
// none.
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
