package rules

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Until an operation completes, the program must not modify its source or access its destination (MPI 4.1, sections
// 3.7.2 and 12.3).
var bufferReuse = Rule{ledger.BufferReuse, "The program changed or freed a buffer that an operation still owned"}

const (
	sourceChanged = "had its source changed before it completed"
	bufferFreed   = "the program freed the buffer while the operation still owned it"
)

// checkOwnership reports a buffer that was freed too early, or whose data was corrupted because it overlaps another
// operation's. It returns false if a buffer was freed, because later changes to freed memory prove nothing.
func (p Pass) checkOwnership(o *op.Op) bool {
	for _, b := range [...]*op.Buffer{o.Send, o.Recv} {
		if b == nil {
			continue
		}
		if b.Overlap != nil && o.Verdict == op.SharedMismatch {
			p.Report(o, corruptedByOverlap(b.Overlap))
		}
		if b.FreedBy != nil {
			finding := bufferReuse.blame("freed", "had its buffer freed before it completed", bufferFreed, o.Summary(), b.FreedBy.Named())
			// A freed destination is never harmless, since the allocator may have given its memory to other code.
			finding.Harmless = b != o.Recv && o.Verdict.Passed()
			p.Report(o, finding)
			return false
		}
	}
	return true
}

// checkSource reports a source buffer that changed before its operation completed. When it changed decides whether the
// program or the library is at fault. It also looks for stray writes beside a source that kept its bytes. The source may
// be nil.
func (p Pass) checkSource(source *op.Buffer) {
	if source == nil || source.Shared {
		return
	}
	altered := source.Altered()
	if altered == nil {
		if source.Op.Succeeded() && !source.Op.Faulted {
			p.checkGuardBytes(source)
		}
		return
	}
	finding := bufferReuse.blame(ledger.KindSource, sourceChanged, "the program wrote to the buffer while the operation still owned it")
	switch {
	case altered.Has(schema.MarkUnreadable):
		finding.Explanation = bufferFreed
	case source.Exposed && altered.InsideCall():
		return // if a peer wrote the buffer, that is a race, which the check of the window reports
	case source.HasPendingGPUWrite():
		finding.Explanation = "GPU work that the program had not waited for was still writing the buffer"
	case altered.InsideCall() && altered.Has(schema.MarkContested):
		finding.Cause, finding.Explanation = ledger.Unclear, "it changed during a call, by the library, another thread or the GPU"
	case altered.InsideCall():
		finding = wroteItsSource()
	}
	o, end := source.Op, explain.End{Buffer: source}
	finding.Lines, finding.Harmless = []op.Line{o.Summary(), altered.Seen.SeenAt()}, finding.Cause != ledger.Library && o.Verdict.Passed()
	if before, after := end.Bytes(), end.BytesOf(altered); before != nil && after != nil {
		finding.Values = explain.Show(end.Layout().Type, 0, before, after)
	}
	p.Report(o, finding)
}

// checkDestination looks for stray writes beside a destination, and for stores by the program into it, if the operation
// has no other error. The buffer may be nil.
func (p Pass) checkDestination(b *op.Buffer) {
	gotItsData := b != nil && b.Op.Succeeded() && !b.Op.Faulted
	if !gotItsData || b.Shared {
		return
	}
	p.checkGuardBytes(b)
	// A collective may use its destination for partial results.
	if b.Op.Operation.Kind != schema.KindCollective && !b.Exposed {
		p.checkInterimBytes(explain.End{Buffer: b})
	}
}

// checkInterimBytes reports a store by the program into a destination whose operation was pending. The evidence is a
// byte that changed between calls, to a value other than its final one.
func (p Pass) checkInterimBytes(to explain.End) {
	for i := 1; i < len(to.Versions); i++ {
		version := &to.Versions[i]
		if !version.Interim() || !version.BetweenCalls() {
			continue
		}
		before, during, final := to.BytesOf(&to.Versions[i-1]), to.BytesOf(version), to.Bytes()
		for at := range min(len(before), len(during), len(final)) {
			if during[at] == before[at] || during[at] == final[at] {
				continue
			}
			finding := bufferReuse.blame("destination", "had its destination changed before it completed",
				fmt.Sprintf("the program wrote to byte %d of the buffer while the operation still owned it", at), to.Op.Summary(), version.Seen.SeenAt())
			finding.Harmless = to.Op.Verdict.Passed()
			p.Report(to.Op, finding)
			return
		}
	}
}

// overwrittenDestination returns the finding for a destination that received the right data, which the program
// overwrote before the operation completed.
func overwrittenDestination(appeared explain.Appearance) *ledger.Finding {
	return bufferReuse.blame("destination", "had its data overwritten before it completed",
		"the right data was there at "+appeared.Right.Seen.String()+", and had changed by "+appeared.Changed.Seen.String())
}
