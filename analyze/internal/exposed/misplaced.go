package exposed

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// After this many searches in one owner's memory, only the likely shifts are tried.
const maxSearches = 64

// peek returns what the owner saw where an access's first bytes would be if it were shifted.
func (w *walk) peek(m member, shift int64, l *look) (seen []byte, known []bool) {
	runs, _ := m.layout.Type.Runs(m.layout.Address+shift, m.layout.Count, schema.HeadSize)
	for _, run := range runs {
		for at := run.Address; at < run.End() && len(seen) < schema.HeadSize; at++ {
			value, ok := w.region.byteAt(at, l)
			seen, known = append(seen, value), append(known, ok)
		}
	}
	m.layout.Type.ClearPadding(seen)
	return seen, known
}

// shows reports whether most of what was seen is known, and that is as in want.
func shows(seen []byte, known []bool, want []byte) bool {
	count := 0
	for i := range min(len(seen), len(want)) {
		if known[i] && seen[i] != want[i] {
			return false
		} else if known[i] {
			count++
		}
	}
	return 2*count > min(len(seen), len(want)) && count > 0
}

// namedShifts returns the shifts that have a name of their own.
func (w *walk) namedShifts(m member) (shifts []int64, names []string) {
	low := m.bounds.start
	if m.Window.Discipline != Epochs {
		return []int64{w.region.start - low}, []string{"the base of the " + m.Window.Noun()}
	} else if m.Window.Dynamic {
		return []int64{w.region.start - low}, []string{"the base of its attached memory"}
	}
	return []int64{w.region.start - low, w.region.start - m.layout.Address, m.layout.Address - low, w.region.start + m.Target.Address - m.layout.Address},
		[]string{"the base of the window", "the base of the window", "the base of its datatype", "its displacement counted in bytes"}
}

func (w *walk) placeName(m member, shift int64) string {
	if shifts, names := w.namedShifts(m); slices.Contains(shifts, shift) {
		return names[slices.Index(shifts, shift)]
	}
	return ""
}

// findShift returns the shift that fits, trying the likely ones first.
func (w *walk) findShift(m member, fits func(shift int64) bool) (int64, bool) {
	shifts, _ := w.namedShifts(m)
	shifts = append([]int64{w.lastShift}, shifts...)
	if w.searches++; w.searches <= maxSearches {
		for distance := int64(1); distance <= 4096; distance += max(1, min(distance/schema.HeadSize, 1)*8) {
			shifts = append(shifts, -distance, distance)
		}
	}
	for _, shift := range shifts {
		if shift != 0 && fits(shift) {
			w.lastShift = shift
			return shift, true
		}
	}
	return 0, false
}

// misplaced returns the lost offset, at the source or the target or both, that explains a look.
func (w *walk) misplaced(m member, l *look, liberty liberty) *model.Finding {
	before := w.lookBefore(w.since.from)
	if m.operand == nil || before == nil {
		return nil
	}
	landed := func(shift int64, operand []byte) bool {
		now, known := w.peek(m, shift, l)
		then, knownThen := w.peek(m, shift, before)
		if shift == 0 && w.prior != nil {
			then = w.scatter(m, m.operand, w.prior)[:len(now)]
		} else if !m.overwrites() && slices.Contains(knownThen, false) {
			return false
		}
		// The place may hold the same bytes already, from the same fault a moment before.
		repeated := liberty == bound && m.overwrites() && shift != 0 && shift == w.lastShift && delivery.Distinctive(now)
		return (repeated || m.changedOtherwise(shift, now, then)) && shows(now, known, w.effect(m, then, operand)) && (shift == 0 || !w.meantFor(m, shift, before, l, operand))
	}
	// Where the owner may have stored, a few bytes that match are not enough.
	head, copies := m.operand[:min(len(m.operand), schema.HeadSize)], liberty != bound && w.discipline() != Epochs
	if liberty != bound && (len(head) < 16 || !delivery.Varied(head)) && (!copies || !delivery.Distinctive(head)) {
		return nil
	}
	if now, known := w.peek(m, 0, l); len(m.operand) > schema.HeadSize && (landed(0, m.operand) || m.overwrites() && shows(now, known, m.operand)) {
		return nil // its start is right
	}
	sources := slices.DeleteFunc(delivery.Places(m.Send), func(place delivery.Place) bool {
		there := m.Process.Bytes(&place.Head)
		return there == nil || bytes.HasPrefix(m.operand, there) || liberty != bound && !delivery.Varied(there)
	})
	for _, source := range sources {
		if landed(0, m.Process.Bytes(&source.Head)) {
			return source.SentFrom()
		}
	}
	// An owner that polls may have copied the data elsewhere and cleared it, though hardly over itself or to the base.
	telling := func(shift int64) bool {
		return !copies || max(shift, -shift) < m.layout.Size() || w.placeName(m, shift) != ""
	}
	if shift, found := w.findShift(m, func(shift int64) bool { return telling(shift) && landed(shift, m.operand) }); found {
		return w.landedAt(m, shift)
	}
	shifts, _ := w.namedShifts(m)
	for _, source := range sources {
		for _, shift := range shifts {
			if sent := source.SentFrom(); shift != 0 && landed(shift, m.Process.Bytes(&source.Head)) {
				return delivery.Both(sent, w.landedAt(m, shift))
			}
		}
	}
	if got := w.read(l); m.overwrites() && w.size == m.layout.Size() && !bytes.Equal(got, w.prior) {
		extended, start := delivery.WithMargins(m.Send, m.operand)
		if distance, found := delivery.FindShift(extended, start, w.scatter(m, m.operand, got)); found {
			return delivery.ReadShifted(distance)
		}
	}
	return nil
}

// changedOtherwise reports whether bytes at a shift changed, and not just into what the put was to leave
// there anyway, as those of a payload that repeats itself do.
func (m member) changedOtherwise(shift int64, now, then []byte) bool {
	if shift == 0 || len(now) != len(then) || !m.overwrites() || !m.dense {
		return !bytes.Equal(now, then)
	}
	for i := range now {
		if at := shift + int64(i); now[i] != then[i] && (at < 0 || at >= int64(len(m.operand)) || m.operand[at] != now[i]) {
			return true
		}
	}
	return false
}

// misplacedByDigest is for a put whose bytes were not kept. Only at the base do its blocks and the owner's have equal digests.
func (w *walk) misplacedByDigest(m member, l *look) *model.Finding {
	size, before, sent := m.layout.Size(), w.lookBefore(w.since.from), m.Send.Content().Payload(0)
	low := m.bounds.start
	start := w.region.start
	if !m.overwrites() || sent == nil || before == nil || low == start || size%schema.BlockSize != 0 || !m.dense ||
		!l.covers(start, start+size) || !before.covers(start, start+size) {
		return nil
	}
	if w.region.digest(0, size, l.at) != sent.Digest || w.region.digest(0, size, before.at) == sent.Digest || w.writtenAt(start, before, l) {
		return nil
	}
	return w.landedAt(m, start-low)
}

// writtenAt reports whether an access was to write from an address on between two looks.
func (w *walk) writtenAt(address int64, before, l *look) bool {
	return slices.ContainsFunc(w.accesses, func(other *Access) bool {
		return other.region != nil && other.bounds.start == address && other.is(Writes) && other.from < l.at && other.until > before.at
	})
}

func (w *walk) landedAt(m member, shift int64) *model.Finding {
	finding := delivery.Shifted(shift)
	if name := w.placeName(m, shift); name != "" {
		finding.Kind, finding.Message = "to base", fmt.Sprintf("landed at %s, %s", name, delivery.Distance(shift))
	}
	return finding
}

// meantFor reports whether another write between two looks was to leave the same bytes at the shifted place.
func (w *walk) meantFor(m member, shift int64, before, l *look, operand []byte) bool {
	low := m.bounds.start
	return slices.ContainsFunc(w.accesses, func(other *Access) bool {
		if other.region == nil || other == m.Access || !other.is(Writes) || other.from >= l.at || other.until <= before.at {
			return false
		}
		other.load()
		common := min(len(operand), len(other.operand))
		return other.bounds.start == low+shift && common > 0 && bytes.Equal(operand[:common], other.operand[:common])
	})
}
