// Package kernels checks the atomics that kernels and host threads make on the memory they share.
package kernels

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// checker judges what one process's atomics are lowered to.
type checker struct{ *model.Process }

// Check judges the atomics of those processes that logged any.
func Check(trace *schema.Trace, processes []*schema.Process, ledger *model.Ledger) error {
	for _, process := range processes {
		if !lower.LogsAtomics(process) {
			continue
		}
		kernels := lower.NewKernels(&op.Process{Process: process}, checker{&model.Process{Process: process, Trace: trace, Ledger: ledger}})
		if err := lower.ReadEvents(trace, process, kernels.Take); err != nil {
			return err
		}
		kernels.End()
	}
	return nil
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
func (c checker) Skip(verdict op.Verdict, atomics int64) { c.count(verdict, atomics) }

func (c checker) count(verdict op.Verdict, atomics int64) {
	c.Ledger.Operations += atomics
	c.Ledger.Count(model.Verdict(verdict.String()), model.Call{}, atomics)
}

func (c checker) call(a *op.KernelAtomic) model.Call {
	return model.Call{Process: c.Process, Operation: a.Operation, Seq: a.Seq, Site: a.Site, Time: a.Time}
}
