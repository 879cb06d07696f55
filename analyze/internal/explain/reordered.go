package explain

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Reordered reports whether writes that had to take effect in order left the operand of one of them, as another order
// would. The caller knows that got is not the expected value.
func Reordered(h *rma.History, got []byte) bool {
	return got != nil && h.IsKnown() && len(h.Phase.Members) > 1 && h.MustBeInOrder() && h.Sends(h.Phase, got)
}

// Overtaken looks for evidence that the write after a fence overtook the range's last write. It returns a snapshot that
// shows the later write, and the next snapshot, which still lacks the earlier write; or nil. One snapshot alone proves
// nothing, because it does not read all of its bytes at the same instant.
func Overtaken(h *rma.History) (flagged, lacking *shadow.Snapshot) {
	flag := h.LastWriter().Next
	flagged = firstShowing(flag)
	if flagged == nil || flagged.At >= h.Phase.Until {
		return nil, nil
	}
	lacking = h.View.After(flagged.At + 1)
	holdsOldValue := lacking != nil && h.IsKnown() && !h.Fits(h.Prior) && bytes.Equal(h.View.Read(lacking), h.Prior)
	if !holdsOldValue || h.SeenEarly(lacking.At) != nil {
		return nil, nil
	}
	flagHasOtherWriter := slices.ContainsFunc(h.Log, func(other *rma.Access) bool {
		wasUnderWay := other.From < flagged.At && other.Until > flag.From
		return other != flag && other.Is(op.Writes) && other.Layout.Address == flag.Layout.Address && wasUnderWay
	})
	if flagHasOtherWriter {
		return nil, nil
	}
	return flagged, lacking
}

// firstShowing returns the snapshot at which a write to a word is first seen, or nil.
func firstShowing(a *rma.Access) *shadow.Snapshot {
	isWord := a.Region != nil && a.Layout.Size() <= op.WordSize && a.Layout.IsDense()
	if !isWord || a.Compare != nil || a.Operand() == nil {
		return nil
	}
	snapshots, first := a.Region.Snapshots, a.Region.IndexAfter(a.From)-1
	read := func(index int) []byte {
		word := make([]byte, a.Layout.Size())
		if index < 0 || !snapshots[index].Covers(a.Bounds) || !a.Region.Read(word, a.Bounds.Start, snapshots[index].At) {
			return nil
		}
		return word
	}
	before := read(first)
	want := a.ValueAfter(before, a.Operand())
	if before == nil || want == nil || bytes.Equal(want, before) {
		return nil
	}
	for i := first + 1; i < min(len(snapshots), first+rma.MaxChangesTried); i++ {
		if bytes.Equal(read(i), want) {
			return &snapshots[i]
		}
	}
	return nil
}
