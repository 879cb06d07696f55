package explain

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// An access that touched its target in the wrong place is found by searching the target's snapshots for the access's
// first bytes. A shift is the distance in bytes from the right place to the wrong one.

// maxSearches limits the time spent on one target. After this many searches, only the likely shifts are tried.
const maxSearches = 64

// firstBytes is what a snapshot shows where an access's first bytes would be at some shift. A byte is not known if it
// was not recorded.
type firstBytes struct {
	bytes []byte
	known []bool
}

func firstBytesAt(m rma.Member, shift int64, s *shadow.Snapshot) (h firstBytes) {
	runs, _ := m.Layout.Type.Runs(m.Layout.Address+shift, m.Layout.Count, schema.HeadSize)
	for _, run := range runs {
		for at := run.Address; at < run.End() && len(h.bytes) < schema.HeadSize; at++ {
			value, known := m.Region.ByteAt(at, s)
			h.bytes, h.known = append(h.bytes, value), append(h.known, known)
		}
	}
	m.Layout.Type.ClearPadding(h.bytes)
	return h
}

// shows reports whether most of the bytes are known, and all known ones are as in want.
func (h firstBytes) shows(want []byte) bool {
	count, size := 0, min(len(h.bytes), len(want))
	for i := range size {
		if h.known[i] && h.bytes[i] != want[i] {
			return false
		}
		if h.known[i] {
			count++
		}
	}
	return 2*count > size
}

// namedShift is a shift that a particular mistake would cause, such as dropping the displacement. The name says where
// the access then lands.
type namedShift struct {
	shift int64
	name  string
}

func namedShifts(m rma.Member) []namedShift {
	base, low := m.Region.Start, m.Bounds.Start
	switch semantics := m.Window.Semantics; {
	case semantics.Addressing != op.ByDisplacement:
		return []namedShift{{base - low, "the base of the " + semantics.Noun}}
	case m.Window.Dynamic:
		return []namedShift{{base - low, "the base of its attached memory"}}
	}
	return []namedShift{
		{base - low, "the base of the window"}, {base - m.Layout.Address, "the base of the window"},
		{m.Layout.Address - low, "the base of its datatype"}, {base + m.Target.Address - m.Layout.Address, "its displacement counted in bytes"},
	}
}

func nameOfShift(m rma.Member, shift int64) string {
	for _, named := range namedShifts(m) {
		if named.shift == shift {
			return named.name
		}
	}
	return ""
}

// searchShift returns a shift that fits. It tries the last one found at this target, then the named shifts, and then
// growing distances in both directions.
func searchShift(t *rma.Target, m rma.Member, fits func(shift int64) bool) (int64, bool) {
	shifts := []int64{t.LastShift}
	for _, named := range namedShifts(m) {
		shifts = append(shifts, named.shift)
	}
	t.Searches++
	for distance := int64(1); distance <= ledger.MaxShift && t.Searches <= maxSearches; distance++ {
		if distance <= schema.HeadSize || distance%op.WordSize == 0 {
			shifts = append(shifts, -distance, distance)
		}
	}
	for _, shift := range shifts {
		if shift != 0 && fits(shift) {
			t.LastShift = shift
			return shift, true
		}
	}
	return 0, false
}

// landedInTarget returns the explanation that a write landed at a shift, by the shift's name if it has one.
func landedInTarget(m rma.Member, shift int64) *Explanation {
	e := landedShifted(shift)
	if name := nameOfShift(m, shift); name != "" {
		e.Kind = "to base"
		e.Message = fmt.Sprintf("landed at %s, %s", name, describeDistance(shift))
		e.IsShift = false
	}
	return e
}

// writeSearch is a search for the data of a range's last write, among the bytes that changed between two snapshots.
type writeSearch struct {
	*rma.History
	writer        rma.Member
	before, after *shadow.Snapshot
	mayHaveStored bool // the target may legally have stored to the range
}

// MisplacedWrite tests whether the range's last write lost an offset. It tries, in order:
//
//  1. The data of a wrong place near the source landed at the right target.
//  2. The right data landed at a shift from the target.
//  3. Both happened.
//  4. The source was read at a small shift.
func MisplacedWrite(h *rma.History, after *shadow.Snapshot, stores rma.LocalStores) *Explanation {
	s := writeSearch{h, h.LastWriter(), h.View.Before(h.Since.From), after, stores != rma.NoStores}
	m, operand := s.writer, s.writer.Operand()
	if operand == nil || m.Send == nil || s.before == nil {
		return nil
	}
	// Where the target may have stored, a few bytes that match are not enough.
	first, mayHaveCopied := operand[:min(len(operand), schema.HeadSize)], s.mayHaveStored && !h.Semantics().NeedsEpoch
	isSignificant := len(first) >= convincingOverlap && Varied(first) || mayHaveCopied && Distinctive(first)
	startIsRight := len(operand) > schema.HeadSize && (s.landed(0, operand) || m.Overwrites() && firstBytesAt(m, 0, after).shows(operand))
	if s.mayHaveStored && !isSignificant || startIsRight {
		return nil
	}
	bytesAt := func(source wrongPlace) []byte { return m.Process.Bytes(&source.Snapshot) }
	sources := slices.DeleteFunc(wrongPlacesNear(m.Send), func(source wrongPlace) bool {
		there := bytesAt(source)
		return there == nil || bytes.HasPrefix(operand, there) || s.mayHaveStored && !Varied(there)
	})
	for _, source := range sources {
		if s.landed(0, bytesAt(source)) {
			return source.sentFrom()
		}
	}
	shift, found := searchShift(h.Target, m, func(shift int64) bool {
		// A target that polls may have copied the data elsewhere and cleared the original. Such a copy is unlikely to
		// overlap the original, or to lie at a named shift.
		mayBeACopy := mayHaveCopied && max(shift, -shift) >= m.Layout.Size() && nameOfShift(m, shift) == ""
		return !mayBeACopy && s.landed(shift, operand)
	})
	if found {
		return landedInTarget(m, shift)
	}
	for _, source := range sources {
		for _, named := range namedShifts(m) {
			if named.shift != 0 && s.landed(named.shift, bytesAt(source)) {
				return atBothEnds(source.sentFrom(), landedInTarget(m, named.shift))
			}
		}
	}
	return s.shiftedSource()
}

// shiftedSource tests whether the target holds the source's bytes as read from a slightly wrong address.
func (s writeSearch) shiftedSource() *Explanation {
	m, got := s.writer, s.View.Read(s.after)
	if !m.Overwrites() || s.Size != m.Layout.Size() || bytes.Equal(got, s.Prior) {
		return nil
	}
	extended, start := withGuardBytes(m.Send, m.Operand())
	if distance, found := findShift(extended, start, s.Scatter(m, m.Operand(), got)); found {
		return readShifted(distance)
	}
	return nil
}

// landed reports whether the snapshots show the operand taking effect at a shift from the target, where no other access
// was to write the same data.
func (s writeSearch) landed(shift int64, operand []byte) bool {
	m := s.writer
	now, then := firstBytesAt(m, shift, s.after), firstBytesAt(m, shift, s.before)
	if shift == 0 && s.Prior != nil {
		then.bytes = s.Scatter(m, m.Operand(), s.Prior)[:len(now.bytes)]
	} else if !m.Overwrites() && slices.Contains(then.known, false) {
		return false
	}
	// The place need not have changed if the same fault put the same bytes there a moment before.
	isLastShift := shift != 0 && shift == s.LastShift
	isRepeat := isLastShift && !s.mayHaveStored && m.Overwrites() && Distinctive(now.bytes)
	if !isRepeat && !changedOtherwise(m, shift, now.bytes, then.bytes) || !now.shows(m.ValueAfter(then.bytes, operand)) {
		return false
	}
	return shift == 0 || !s.wasWrittenAt(m.Bounds.Start+shift, func(other *rma.Access) bool {
		common := min(len(operand), len(other.Operand()))
		return common > 0 && bytes.Equal(operand[:common], other.Operand()[:common])
	})
}

// changedOtherwise reports whether the bytes at a shift changed, other than into what a right put would leave there.
// Without that test, a payload with a repeating pattern would seem to be shifted.
func changedOtherwise(m rma.Member, shift int64, now, then []byte) bool {
	if isDensePut := m.Overwrites() && m.Layout.IsDense(); shift == 0 || len(now) != len(then) || !isDensePut {
		return !bytes.Equal(now, then)
	}
	operand := m.Operand()
	for i := range now {
		at := shift + int64(i)
		if isItsOwn := 0 <= at && at < int64(len(operand)) && operand[at] == now[i]; now[i] != then[i] && !isItsOwn {
			return true
		}
	}
	return false
}

// wasWrittenAt reports whether another write that starts at the address, and that matches accepts, was in progress
// between the two snapshots.
func (s writeSearch) wasWrittenAt(address int64, matches func(*rma.Access) bool) bool {
	return slices.ContainsFunc(s.Log, func(other *rma.Access) bool {
		isOtherWrite := other != s.writer.Access && other.Region != nil && other.Is(op.Writes)
		wasUnderWay := other.From < s.after.At && other.Until > s.before.At
		return other.Bounds.Start == address && isOtherWrite && wasUnderWay && matches(other)
	})
}

// MisplacedWriteByDigest is MisplacedWrite for a put whose bytes were not kept. It tests only whether the put landed at
// the base of the region, where the put's blocks line up with the target's so that their digests can be compared.
func MisplacedWriteByDigest(h *rma.History, after *shadow.Snapshot) *Explanation {
	s := writeSearch{History: h, writer: h.LastWriter(), before: h.View.Before(h.Since.From), after: after}
	m, size := s.writer, s.writer.Layout.Size()
	if !m.Overwrites() || m.Send.Payload() == nil || s.before == nil {
		return nil
	}
	atBase, sent := op.Span{Start: h.Region.Start, End: h.Region.Start + size}, m.Send.Payload().Digest
	isWholeBlocks := m.Layout.IsDense() && size%schema.BlockSize == 0
	baseWasRead := after.Covers(atBase) && s.before.Covers(atBase)
	if !isWholeBlocks || m.Bounds.Start == atBase.Start || !baseWasRead {
		return nil
	}
	appeared := h.Region.Digest(0, size, after.At) == sent && h.Region.Digest(0, size, s.before.At) != sent
	if !appeared || s.wasWrittenAt(atBase.Start, func(*rma.Access) bool { return true }) {
		return nil
	}
	return landedInTarget(m, atBase.Start-m.Bounds.Start)
}

// MisplacedRead tests whether a get read its target, or wrote its result, in the wrong place. The target's snapshot s
// may be nil.
func MisplacedRead(t *rma.Target, m rma.Member, s *shadow.Snapshot, want []byte) *Explanation {
	size, got := min(len(want), schema.HeadSize), m.Result()
	for _, destination := range wrongPlacesNear(m.Recv) {
		if destination.Digest == schema.Digest(want[:size], 0) && destination.mayHaveReceived(End{Buffer: m.Recv}) {
			return destination.landedAt()
		}
	}
	if s == nil || !Varied(got[:size]) || m.Recv.IsUntouched() {
		return nil
	}
	shift, found := searchShift(t, m, func(shift int64) bool {
		there := firstBytesAt(m, shift, s)
		return there.shows(got) && !bytes.Equal(got[:len(there.bytes)], want[:len(there.bytes)])
	})
	if !found {
		return nil
	}
	if name := nameOfShift(m, shift); name != "" {
		return &Explanation{Kind: "from base", Message: "got data sent from " + name, Text: fmt.Sprintf("these are the target's bytes from byte %d on", shift), ReadAt: shift}
	}
	return readShifted(shift)
}
