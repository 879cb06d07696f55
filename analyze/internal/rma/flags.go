package rma

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// A flag is a word in the target's memory whose value tells one side how far the other has got. Whatever the program
// means by it, the snapshot that first has the value orders the two sides:
//
//   - A put's flag is a word that its origin writes after the put is complete. A snapshot that has it follows the put.
//   - A get's flag is a word that its origin read before the get. A snapshot that still lacks it precedes the get.

// raisedFlag is a flag that has arrived.
type raisedFlag struct {
	access      *Access
	view        shadow.View
	lastLowered *shadow.Snapshot // the last that lacks it
	shown       *shadow.Snapshot // the first that has it
}

func viewOfWord(region *shadow.Region, word op.Span) shadow.View {
	return shadow.View{Region: region, Pieces: []shadow.Piece{{Span: word, Slot: -1}}, Size: word.Size()}
}

// findFlag returns where the word of an access first takes a value in (from, until], or nil.
func findFlag(a *Access, value []byte, from, until op.Position, mayUseChecksums bool) *raisedFlag {
	if value == nil {
		return nil
	}
	flag := &raisedFlag{access: a, view: viewOfWord(a.Region, a.Bounds)}
	holdsFlag := func(s *shadow.Snapshot) bool { return flag.view.Holds(s, value, mayUseChecksums) }
	flag.shown = flag.view.FirstChange(from, until, MaxChangesTried, holdsFlag)
	if flag.shown == nil {
		return nil
	}
	flag.lastLowered = flag.view.Before(flag.shown.At - 1)
	if flag.view.Checksums(flag.lastLowered) == nil || holdsFlag(flag.lastLowered) || holdsFlag(flag.view.Before(from)) {
		return nil
	}
	return flag
}

// flagOfPut returns the flag of the put that was searched for, if it first shows after the previous put and by a
// position. Otherwise it returns nil.
func (h *History) flagOfPut(put *Access, until op.Position) *raisedFlag {
	from, later := h.search.previous.At, h.Later(put)
	if until <= from {
		return nil
	}
	// A checksum may match by chance, and the target may have stored to a counter. So either serves only against a put
	// that never showed at all.
	neverShowed := h.search.shown == nil
	for _, a := range later[:min(len(later), MaxLaterWrites)] {
		followsPut := a.writesWord() && a.Process == put.Process && put.IsOver(a.Began) && a.Operand() != nil
		switch {
		case !followsPut:
		case a.Overwrites():
			return findUniqueFlag(a, h.around(a), from, until, neverShowed)
		case neverShowed:
			if flag := findUniqueFlag(a, h.Log, from, until, true); flag != nil {
				return flag
			}
		}
	}
	return nil
}

// flagOfGet returns the word that a get's origin read last before it, if that first has the value read in (from,
// until]. Otherwise it returns nil. Only the target may write the word, since its snapshots miss most values of a
// counter that others add to.
func (t *Target) flagOfGet(get *Access, from, until op.Position) *raisedFlag {
	near := t.around(get)
	for _, a := range slices.Backward(near[:slices.Index(near, get)]) {
		if a.Process != get.Process || a.Region == nil {
			continue
		}
		isPoll := a.Effect&^op.Atomic == op.Reads && a.Bounds.Size() <= op.WordSize && (a.IsFetched(get.Began) || a.IsOver(get.Began))
		isWriteByPeer := func(w *Access) bool { return w.Is(op.Writes) && w.Process != t.Process && w.Bounds.Overlaps(a.Bounds) }
		switch {
		case a.Bounds.Overlaps(get.Bounds):
			return nil
		case isPoll && !slices.ContainsFunc(near, isWriteByPeer):
			return findFlag(a, a.Result(), max(from, a.From), until, true)
		}
	}
	return nil
}

func (a *Access) writesWord() bool {
	return a.Is(op.Writes) && a.Region != nil && a.Bounds.Size() <= op.WordSize
}

// around returns the accesses of the log that are near one.
func (t *Target) around(a *Access) []*Access {
	const distance = 1 << 8
	at := len(t.Log) - len(t.Later(a))
	return t.Log[max(at-distance, 0):min(at+distance, len(t.Log))]
}

// valuesInWord returns what each of some accesses that write a flag's word leaves there, and the flag's index among
// them. A value is nil if it is not known. There are none unless the flag's origin makes all of the writes.
func valuesInWord(flag *Access, accesses []*Access) (values [][]byte, own int) {
	var value []byte
	for _, a := range accesses {
		if !a.Is(op.Writes) || !a.Bounds.Overlaps(flag.Bounds) {
			continue
		}
		switch {
		case a.Process != flag.Process || a.Bounds != flag.Bounds || a.Compare != nil:
			return nil, 0
		case a.Carried != nil:
			value = a.Carried.fold.Result()
		case a.Result() != nil:
			value = a.ValueAfter(a.Result(), a.Operand())
		case values == nil:
			view := viewOfWord(flag.Region, flag.Bounds)
			value = a.ValueAfter(view.Read(view.Before(a.From)), a.Operand())
		default:
			value = a.ValueAfter(value, a.Operand())
		}
		if a == flag {
			own = len(values)
		}
		values = append(values, value)
	}
	return values, own
}

// findUniqueFlag is findFlag for the value that a write leaves, if no other of some accesses can have left that value in
// its word. The value must not be zero, which the target may reset the word to. If it is known by its checksum, that must
// differ from the last two values'.
func findUniqueFlag(write *Access, accesses []*Access, from, until op.Position, mayUseChecksums bool) *raisedFlag {
	const valuesInFlight = 2
	values, own := valuesInWord(write, accesses)
	if values == nil {
		return nil
	}
	flag := findFlag(write, values[own], from, until, mayUseChecksums)
	if flag == nil {
		return nil
	}
	byChecksum, checksums := flag.view.Read(flag.shown) == nil, sketch.AppendChecksums(nil, values[own])
	isSame := func(value []byte) bool { return bytes.Equal(value, values[own]) }
	mayLookAlike := func(value []byte) bool {
		return value == nil || isSame(value) || byChecksum && bytes.Equal(sketch.AppendChecksums(nil, value), checksums)
	}
	isRepeated := slices.ContainsFunc(values[:own], isSame) || slices.ContainsFunc(values[own+1:], isSame)
	zero, recent := make([]byte, flag.view.Size), values[max(own-valuesInFlight, 0):own]
	if isRepeated || mayLookAlike(zero) || slices.ContainsFunc(recent, mayLookAlike) {
		return nil
	}
	return flag
}

// storesBefore returns how free the target was to overwrite a put before a snapshot, which is no later than the one
// that first has the put's flag. StoresAfterPolling means that only polling the put's own bytes could have told the
// target of the put, and that those bytes were left as they were until the flag came.
func (h *History) storesBefore(flag *raisedFlag, put *Access, s *shadow.Snapshot) LocalStores {
	from := h.search.previous.At
	// A scan reads by rising address, so a flag below the range was there before the range was read.
	isBelow := flag.access.Region == h.Region && flag.access.Bounds.End <= h.View.Bounds().Start
	isReadFirst := isBelow && h.View.After(flag.shown.At) == flag.shown
	precedesFlag := s.At <= flag.lastLowered.At || isReadFirst && h.isInsideCall(&flag.view, flag.shown)
	isLeftAlone := h.isUnchangedBetween(s.At, flag.shown.At) && !flag.shown.IsContestedAfter(from)
	isExact := flag.access.Overwrites() // the target may have stored to a counter
	if isExact && precedesFlag && isLeftAlone && !h.mayKnowWithoutFlag(flag.access, put, s) {
		return StoresAfterPolling
	}
	return AnyStores
}

// mayKnowWithoutFlag reports whether something other than a put's flag may have told the target of the put before a
// snapshot: a call, a get, a lock, an earlier word or header from the origin, or a write from a third rank.
func (h *History) mayKnowWithoutFlag(flag, put *Access, s *shadow.Snapshot) bool {
	mayBeOtherFlag := func(a *Access) bool {
		isFromThirdRank := a.Process != put.Process && a.Process != h.Process
		isEarlier := a.Process == put.Process && put.number < a.number && a.number < flag.number
		return a.Is(op.Writes) && (isFromThirdRank || isEarlier && (a.writesWord() || put.IsOver(a.Began)))
	}
	from := h.search.previous.At
	_, mayHaveWaited := h.PossibleSyncs.Noticed(h.Process.Rank, from, s.At)
	readsPeers := h.IntervalsIn(from, s.At).Any(func(interval *op.Interval) bool { return interval.HasReadPeer })
	mayKnowByCall := s.At >= h.Phase.Until || mayHaveWaited || h.HoldsLock(from, s.At, h.Phase.Lock)
	return mayKnowByCall || readsPeers || slices.ContainsFunc(h.around(put), mayBeOtherFlag)
}
