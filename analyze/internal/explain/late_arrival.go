package explain

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// LateArrival tests whether a destination got the data with the given digest only after its operation had completed.
func LateArrival(to End, digest uint64) *Explanation {
	late := to.Marked(schema.MarkLate)
	if payload := late.Payload(to.Index); payload == nil || payload.Digest != digest {
		return nil
	}
	return &Explanation{Kind: "late", Message: "had no data when " + to.Op.Ended.Operation.Name + " returned",
		Text: "the data arrived later, by " + late.Seen.String()}
}

// LateArrivalOfWrite tests whether a write that is missing from the snapshot lacking appears in a later one. It returns
// the explanation, or "".
func LateArrivalOfWrite(h *rma.History, lacking *shadow.Snapshot, stores rma.LocalStores) string {
	var arrival *shadow.Snapshot
	h.View.Changes(lacking.At, op.Never-1, rma.MaxChangesTried, func(later *shadow.Snapshot) bool {
		laterValues, listed := h.LaterWrites(later.At)
		verdict, right := h.Shows(later)
		mayBeLaterWrite := !listed || slices.ContainsFunc(laterValues, func(value []byte) bool { return bytes.Equal(value, h.View.Read(later)) })
		if right && verdict.Passed() && !mayBeLaterWrite {
			arrival = later
		}
		return arrival == nil && listed
	})
	if arrival == nil {
		return ""
	}
	// The target may have stored the same value itself, if the value is a flag's 0 or 1, or so short that it recurs by
	// chance.
	isCommon := h.Size < shadow.Word || h.Size <= op.WordSize && arith.Unsigned(h.View.Read(arrival)) < 2
	if _, insideCall := LastChange(h, lacking.At, arrival, 0); isCommon && stores != rma.NoStores && !insideCall {
		return ""
	}
	return fmt.Sprintf("the data arrived later, by rank %d's %s", h.Process.Rank, arrival.Call)
}

// ChangesAfter reports whether a later snapshot shows other bytes in the range than s does.
func ChangesAfter(h *rma.History, s *shadow.Snapshot) (differs bool) {
	then := h.View.Read(s)
	h.View.Changes(s.At, op.Never-1, shadow.MaxSkipped, func(later *shadow.Snapshot) bool {
		differs = !bytes.Equal(then, h.View.Read(later))
		return !differs
	})
	return differs
}

// LateArrivalOfPart tests whether part of a put arrived late, if the snapshot due, in which the put had to be visible,
// cannot be compared with all of it. The evidence is a block that was still unchanged at due and changed afterwards. It
// returns the explanation, or "".
func LateArrivalOfPart(h *rma.History, due *shadow.Snapshot) (text string) {
	if len(h.Pieces) > 1 {
		return ""
	}
	h.View.Changes(due.At, min(h.LaterWritesFrom(), op.Never-1), rma.MaxChangesTried, func(later *shadow.Snapshot) bool {
		if !changedOnlyAfter(h, due, later) {
			return true
		}
		if verdict, right := h.Shows(later); h.WritesLate || right && verdict == op.Checked {
			text = "part of the target changed only later, by " + later.Call.String()
		}
		return false
	})
	return text
}

// changedOnlyAfter reports whether some block of the range was the same at s as at the start of the phase, and differed
// at the later snapshot.
func changedOnlyAfter(h *rma.History, s, later *shadow.Snapshot) bool {
	bounds, region := h.View.Bounds(), h.Region
	for block := bounds.Start - (bounds.Start-region.Start)%schema.BlockSize; block < bounds.End; block += schema.BlockSize {
		part := op.Span{Start: max(block, bounds.Start), End: min(block+schema.BlockSize, bounds.End)}
		if region.Differs(part, s.At, later.At) && s.Covers(part) && !region.Differs(part, h.Phase.From, s.At) {
			return true
		}
	}
	return false
}
