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

// An access that touched its target in the wrong place is found by searching the target's snapshots for its bytes.

// After this many searches in one target's memory, only the likely shifts are tried.
const maxSearches = 64

// head is what a snapshot shows where an access's first bytes would be if it were shifted.
type head struct {
	bytes []byte
	known []bool
}

func headAt(m rma.Member, shift int64, s *shadow.Snapshot) (h head) {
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

// shows reports whether most of it is known, and that is as in want.
func (h head) shows(want []byte) bool {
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

// namedShift is one that has a reading of its own.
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

// searchShift returns the shift that fits, trying the likely ones first.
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

func landedInTarget(m rma.Member, shift int64) *Explanation {
	e := landedShifted(shift)
	if name := nameOfShift(m, shift); name != "" {
		e.Kind = "to base"
		e.Message = fmt.Sprintf("landed at %s, %s", name, describeDistance(shift))
		e.IsShift = false
	}
	return e
}

// search is for the bytes of a range's author, between two snapshots.
type search struct {
	*rma.History
	author        rma.Member
	before, after *shadow.Snapshot
	mayHaveStored bool // the target
}

// MisplacedWrite fits an offset that was lost at the source, at the target or at both.
func MisplacedWrite(h *rma.History, after *shadow.Snapshot, stores rma.LocalStores) *Explanation {
	s := search{h, h.LastWriter(), h.View.Before(h.Since.From), after, stores != rma.NoStores}
	m, operand := s.author, s.author.Operand()
	if operand == nil || m.Send == nil || s.before == nil {
		return nil
	}
	// Where the target may have stored, a few bytes that match are not enough.
	first, mayHaveCopied := operand[:min(len(operand), schema.HeadSize)], s.mayHaveStored && !h.Semantics().NeedsEpoch
	isTelling := len(first) >= convincingOverlap && Varied(first) || mayHaveCopied && Distinctive(first)
	startIsRight := len(operand) > schema.HeadSize && (s.landed(0, operand) || m.Overwrites() && headAt(m, 0, after).shows(operand))
	if s.mayHaveStored && !isTelling || startIsRight {
		return nil
	}
	bytesAt := func(source place) []byte { return m.Process.Bytes(&source.Snapshot) }
	sources := slices.DeleteFunc(placesNear(m.Send), func(source place) bool {
		there := bytesAt(source)
		return there == nil || bytes.HasPrefix(operand, there) || s.mayHaveStored && !Varied(there)
	})
	for _, source := range sources {
		if s.landed(0, bytesAt(source)) {
			return source.sentFrom()
		}
	}
	shift, found := searchShift(h.Target, m, func(shift int64) bool {
		// A target that polls may have copied the data elsewhere and cleared it, though hardly over itself or to the base.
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

func (s search) shiftedSource() *Explanation {
	m, got := s.author, s.View.Read(s.after)
	if !m.Overwrites() || s.Size != m.Layout.Size() || bytes.Equal(got, s.Prior) {
		return nil
	}
	extended, start := withGuardBytes(m.Send, m.Operand())
	if distance, found := findShift(extended, start, s.Scatter(m, m.Operand(), got)); found {
		return readShifted(distance)
	}
	return nil
}

// landed reports whether an operand took effect at a shift.
func (s search) landed(shift int64, operand []byte) bool {
	m := s.author
	now, then := headAt(m, shift, s.after), headAt(m, shift, s.before)
	if shift == 0 && s.Prior != nil {
		then.bytes = s.Scatter(m, m.Operand(), s.Prior)[:len(now.bytes)]
	} else if !m.Overwrites() && slices.Contains(then.known, false) {
		return false
	}
	// The place may hold the same bytes already, from the same fault a moment before.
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

// changedOtherwise reports whether bytes at a shift changed, and not just into what the put was to leave there anyway,
// as those of a payload that repeats itself do.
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

// wasWrittenAt reports whether another access of some kind was to write from an address on, between the two snapshots.
func (s search) wasWrittenAt(address int64, matches func(*rma.Access) bool) bool {
	return slices.ContainsFunc(s.Log, func(other *rma.Access) bool {
		isOtherWrite := other != s.author.Access && other.Region != nil && other.Is(op.Writes)
		wasUnderWay := other.From < s.after.At && other.Until > s.before.At
		return other.Bounds.Start == address && isOtherWrite && wasUnderWay && matches(other)
	})
}

// MisplacedWriteByDigest is for a put whose bytes were not kept. Only at the base do its blocks and the target's have
// equal digests.
func MisplacedWriteByDigest(h *rma.History, after *shadow.Snapshot) *Explanation {
	s := search{History: h, author: h.LastWriter(), before: h.View.Before(h.Since.From), after: after}
	m, size := s.author, s.author.Layout.Size()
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

// MisplacedRead fits a get that read its target, or wrote its result, in the wrong place. The snapshot may be nil.
func MisplacedRead(t *rma.Target, m rma.Member, s *shadow.Snapshot, want []byte) *Explanation {
	size, got := min(len(want), schema.HeadSize), m.Result()
	for _, destination := range placesNear(m.Recv) {
		if destination.Digest == schema.Digest(want[:size], 0) && destination.mayHaveGot(End{Buffer: m.Recv}) {
			return destination.landedAt()
		}
	}
	if s == nil || !Varied(got[:size]) || m.Recv.IsUntouched() {
		return nil
	}
	shift, found := searchShift(t, m, func(shift int64) bool {
		there := headAt(m, shift, s)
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
