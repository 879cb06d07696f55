package rma

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// A put's flag is the first word that its origin writes to the same target after the put is complete. Whatever the
// program means by that word, a snapshot that has it proves that the put was complete (announced.go).

// raisedFlag is a flag that has arrived.
type raisedFlag struct {
	write *Access
	view  shadow.View
	shown *shadow.Snapshot // the first that has it
}

// raisedFlag returns the flag of the put that was searched for, if it first shows after the previous put and by a
// position. Otherwise it returns nil.
func (h *History) raisedFlag(put *Access, until op.Position) *raisedFlag {
	from := h.search.previous.At
	if until <= from {
		return nil
	}
	write := h.flagOf(put)
	if write == nil {
		return nil
	}
	flag := &raisedFlag{write: write}
	flag.view = shadow.View{Region: write.Region, Pieces: []shadow.Piece{{Span: write.Bounds, Slot: -1}}, Size: write.Bounds.Size()}
	// A checksum may match by chance, so it serves only against a put that never showed at all.
	mayUseChecksums, checksums := h.search.shown == nil, sketch.AppendChecksums(nil, write.Operand())
	holdsFlag := func(s *shadow.Snapshot) bool {
		if value := flag.view.Read(s); value != nil {
			return bytes.Equal(value, write.Operand())
		}
		return mayUseChecksums && bytes.Equal(flag.view.Checksums(s), checksums)
	}
	flag.view.Changes(from, until, MaxChangesTried, func(s *shadow.Snapshot) bool {
		if holdsFlag(s) {
			flag.shown = s
		}
		return flag.shown == nil
	})
	if flag.shown == nil {
		return nil
	}
	before := flag.view.Before(flag.shown.At - 1)
	wasLowered := before != nil && flag.view.Checksums(before) != nil && !holdsFlag(before)
	if !wasLowered || !h.isUniqueFlag(write, flag.view.Read(flag.shown) == nil) {
		return nil
	}
	return flag
}

// flagOf returns the origin's first write of one known word after a put was complete, or nil.
func (t *Target) flagOf(put *Access) *Access {
	later := t.Later(put)
	for _, a := range later[:min(len(later), MaxLaterWrites)] {
		isKnownWord := a.writesWord() && a.Overwrites() && a.Operand() != nil
		if isKnownWord && a.Process == put.Process && put.IsOver(a.Began) {
			return a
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

// isUniqueFlag reports whether only one write can have left a flag's value in its word. The value must not be zero,
// which the target may reset the word to. If it is known by its checksum, that must differ from the last two values'.
func (t *Target) isUniqueFlag(flag *Access, byChecksum bool) bool {
	const valuesInFlight = 2
	recent := [][]byte{make([]byte, flag.Bounds.Size())}
	for _, a := range slices.Backward(t.around(flag)) {
		if a == flag || !a.Is(op.Writes) || !a.Bounds.Overlaps(flag.Bounds) {
			continue
		}
		isAlike := a.Process == flag.Process && a.Overwrites() && a.Bounds == flag.Bounds
		if !isAlike || bytes.Equal(a.Operand(), flag.Operand()) {
			return false
		}
		if a.number < flag.number && len(recent) <= valuesInFlight {
			recent = append(recent, a.Operand())
		}
	}
	checksums := sketch.AppendChecksums(nil, flag.Operand())
	return !slices.ContainsFunc(recent, func(value []byte) bool {
		mayLookAlike := byChecksum && bytes.Equal(sketch.AppendChecksums(nil, value), checksums)
		return value == nil || mayLookAlike || bytes.Equal(value, flag.Operand())
	})
}

// storesBefore returns how free the target was to overwrite a put before a snapshot, which is no later than the one
// that first has the put's flag. StoresAfterPolling means that only polling the put's own bytes could have told the
// target of the put, and that those bytes were left as they were until the flag came.
func (h *History) storesBefore(flag *raisedFlag, put *Access, s *shadow.Snapshot) LocalStores {
	from, lastLowered := h.search.previous.At, flag.view.Before(flag.shown.At-1)
	// A scan reads by rising address, so a flag below the range was there before the range was read.
	isBelow := flag.write.Region == h.Region && flag.write.Bounds.End <= h.View.Bounds().Start
	isReadFirst := isBelow && h.View.After(flag.shown.At) == flag.shown
	precedesFlag := s.At <= lastLowered.At || isReadFirst && h.isInsideCall(&flag.view, flag.shown)
	isLeftAlone := h.isUnchangedBetween(s.At, flag.shown.At) && !flag.shown.IsContestedAfter(from)
	if precedesFlag && isLeftAlone && !h.mayKnowWithoutFlag(flag.write, put, s) {
		return StoresAfterPolling
	}
	return AnyStores
}

// mayKnowWithoutFlag reports whether something other than a put's flag may have told the target of the put before a
// snapshot: a call, a get, a lock, an earlier word from the origin such as a counter, or a word from a third rank.
func (h *History) mayKnowWithoutFlag(flag, put *Access, s *shadow.Snapshot) bool {
	mayBeOtherFlag := func(a *Access) bool {
		isFromThirdRank := a.Process != put.Process && a.Process != h.Process
		isEarlier := a.Process == put.Process && put.number < a.number && a.number < flag.number
		return a.writesWord() && (isFromThirdRank || isEarlier)
	}
	from := h.search.previous.At
	_, mayHaveWaited := h.PossibleSyncs.Noticed(h.Process.Rank, from, s.At)
	readsPeers := h.IntervalsIn(from, s.At).Any(func(interval *op.Interval) bool { return interval.HasReadPeer })
	mayKnowByCall := s.At >= h.Phase.Until || mayHaveWaited || h.HoldsLock(from, s.At, h.Phase.Lock)
	return mayKnowByCall || readsPeers || slices.ContainsFunc(h.around(put), mayBeOtherFlag)
}
