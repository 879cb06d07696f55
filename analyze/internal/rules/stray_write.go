package rules

import (
	"fmt"
	"math/bits"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Only those locations of a receive buffer that correspond to the message are modified (MPI 4.1, section 3.2.4).
var strayWrite = Rule{ledger.StrayWrite, "Bytes changed outside the destination: a neighbour, a gap in the datatype, or the source"}

// checkGuardBytes reports a change to the bytes beside a buffer, or in the gaps of its datatype, that only the
// library can have made.
func (p Pass) checkGuardBytes(b *op.Buffer) {
	for i := range b.Context {
		guard := &b.Context[i]
		isIntact := guard.Part != schema.PartNearby || guard.Changed == 0
		if isIntact || !guard.Has(schema.MarkWatched) || guard.Has(schema.MarkContested) {
			continue
		}
		offset := guard.Offset + int64(bits.TrailingZeros64(guard.Changed))
		where := describeStray(b, b.First.Address+offset)
		finding := strayWrite.accuse(where, "wrote "+where, fmt.Sprintf(
			"%d bytes changed during a call, from byte %d of the buffer, and nothing else could have written them", bits.OnesCount64(guard.Changed), offset))
		finding.Lines = b.Op.Lines()
		p.Report(b.Op, finding)
	}
}

// notePossibleOverrun withholds the pass from an operation beside whose buffer a change looks like an overrun, but may
// be another thread's store.
func notePossibleOverrun(o *op.Op) {
	if o.Verdict == op.Checked && (mayHaveOverrun(o.Recv) || mayHaveOverrun(o.Send)) {
		o.Note(op.GuardBytesChanged)
	}
}

func mayHaveOverrun(b *op.Buffer) bool {
	for i := 0; b != nil && i < len(b.Context); i++ {
		if b.Context[i].Has(schema.MarkLikeOverrun) {
			return true
		}
	}
	return false
}

func describeStray(b *op.Buffer, address int64) string {
	switch received := b.Op.Status.Bytes; {
	case b == b.Op.Send:
		return "beside its source"
	case address < b.Bounds.Start:
		return "before its destination"
	case address >= b.Bounds.End:
		return "past the end of its destination"
	case 0 <= received && received < b.Size && b.First.IsDense():
		return "past the end of its message"
	}
	return "in a gap of its destination"
}

func wroteItsSource() *ledger.Finding {
	return strayWrite.accuse(ledger.KindSource, sourceChanged, "it changed during a call, and no other operation was to write there")
}

func changedAlthoughRefused() *ledger.Finding {
	return strayWrite.accuse("refused", "changed its target although it was refused", "a call that returns an error must leave memory as it was")
}

// Stray implements rma.Rules. It reports a write that also changed a byte beside its target.
func (p Pass) Stray(t *rma.Target, s rma.Stray) {
	where := fmt.Sprintf("byte %d of rank %d's %s", s.Address-s.Region.Start, t.Process.Rank, s.Region.Window.Semantics.Noun)
	finding := strayWrite.accuse("target", "wrote outside its target", where+" changed during a call, and no operation was to write it")
	if s.IsOutsideCalls {
		finding.Explanation = where + " changed as it landed, and no operation was to write it" + targetDoesNotStore
	}
	finding.Lines = []op.Line{s.Writer.Summary(), s.Seen.Call.SeenAt()}
	p.reportAccess(s.Writer, finding)
}
