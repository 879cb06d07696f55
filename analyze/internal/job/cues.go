package job

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// cues are the writes to single words of a rank's memory that one of its waits may yet see. A wait
// that sees a write's value comes after that write, and after all that was fenced before it.
type cues struct {
	words   map[wordKey]*word
	count   int
	sweepAt int
	// lastWatch is the Seq of the rank's latest wait or test that passed.
	lastWatch int64
}

// wordKey has an offset in the window, or an address if the window is dynamic.
type wordKey struct {
	window *exposed.Window
	place  int64
}

type word struct {
	writes []cue
	// seen is what the last wait on it saw.
	seen    uint64
	wasSeen bool
}

type cue struct {
	*exposed.Access
	fenced *batch
	data   *exposed.Access // that it is the signal of
}

// batch is a lane's writes between two fences.
type batch struct {
	fences   int64
	writes   []*exposed.Access
	previous *batch
}

// join adds a write to the lane, and returns those that a fence puts before it.
func (l *lane) join(access *exposed.Access, fences int64) *batch {
	if l.batch == nil || l.batch.fences != fences {
		l.batch = &batch{fences: fences, previous: l.batch}
	}
	l.batch.writes = append(l.batch.writes, access)
	return l.batch.previous
}

const wordSize = 8

func (c *cues) add(access *exposed.Access, fenced *batch, own *level) {
	if access.Target.Size() > wordSize {
		return
	}
	if c.count++; c.count > c.sweepAt {
		c.sweep(own.process.Now)
	}
	key := wordKey{access.Window, access.Target.Address}
	if c.words[key] == nil {
		c.words[key] = &word{}
	}
	c.words[key].writes = append(c.words[key].writes, cue{Access: access, fenced: fenced})
}

// sweep forgets the writes that the rank knows of without having waited for them.
func (c *cues) sweep(now order.Stamp) {
	if c.count = 0; c.words == nil {
		c.words = map[wordKey]*word{}
	}
	maps.DeleteFunc(c.words, func(_ wordKey, w *word) bool {
		w.writes = slices.DeleteFunc(w.writes, func(write cue) bool { return write.Over(now) })
		c.count += len(w.writes)
		return len(w.writes) == 0
	})
	c.sweepAt = 2*c.count + 1<<12
}

// signals says that the write added last is the signal of another.
func (c *cues) signals(signal, data *exposed.Access) {
	if w := c.words[wordKey{signal.Window, signal.Target.Address}]; w != nil && len(w.writes) > 0 && w.writes[len(w.writes)-1].Access == signal {
		w.writes[len(w.writes)-1].data = data
	}
}

// sighting is one word as a wait or a test found it and left it.
type sighting struct {
	key           wordKey
	address, size int64
	before, after uint64
	entered       order.Stamp
	call          model.Call
}

// Only so many of a word's writes are tried, since a wait sees one of the first.
const maxCues = 1 << 10

// explanation is how a word came to hold a value.
type explanation struct {
	landed []cue // must have landed
	spent  []cue // can explain no later value
	// exact is clear if others may have landed too, or if the value may have got there in another way.
	exact bool
}

func (l *level) explain(s sighting) (e explanation) {
	w := l.cues.words[s.key]
	if w == nil {
		return e
	}
	var candidates []cue
	for _, write := range w.writes[:min(len(w.writes), maxCues)] {
		if write.Process.Clock != s.call.Process.Clock || write.Time <= s.call.Time {
			candidates = append(candidates, write)
		}
	}
	if !slices.ContainsFunc(candidates, func(write cue) bool { return write.Operator == schema.OperatorSum }) {
		e.landed, e.spent, e.exact = l.explainStore(w, s, candidates)
	} else if e.landed, e.exact = l.explainSum(w, s, candidates); e.landed == nil {
		e.spent = slices.DeleteFunc(slices.Clone(candidates), func(write cue) bool { return !write.Over(s.entered) })
		e.landed, e.exact = l.explainSum(w, s, slices.DeleteFunc(candidates, func(write cue) bool { return write.Over(s.entered) }))
	}
	return e
}

// consume forgets the writes that an explanation has used up.
func (c *cues) consume(s sighting, e explanation) {
	w := c.words[s.key]
	if w == nil {
		return
	}
	gone := map[*exposed.Access]bool{}
	for _, write := range slices.Concat(e.spent, e.landed) {
		gone[write.Access] = true
	}
	tried := min(len(w.writes), maxCues)
	left := slices.DeleteFunc(w.writes[:tried], func(write cue) bool { return gone[write.Access] })
	copy(w.writes[tried-len(left):], left)
	w.writes, w.seen, w.wasSeen = w.writes[tried-len(left):], s.after, true
}

func (c cue) operand(size int64) (value uint64, known bool) {
	data := c.Send.Bytes()
	if int64(len(data)) != size {
		return 0, false
	}
	return arith.Unsigned(data), true
}

// explainStore is for a word that is overwritten. Spent writes can explain no later value.
func (l *level) explainStore(w *word, s sighting, candidates []cue) (landed, spent []cue, exact bool) {
	var fitting []cue
	for _, write := range candidates {
		value, known := write.operand(s.size)
		stores := write.Operator == schema.OperatorNone || write.Operator == schema.OperatorReplace
		if write.Over(s.entered) {
			spent = append(spent, write)
		} else if !known || !stores && write.Operator != schema.OperatorCompareSwap {
			return nil, spent, false
		} else if value == s.after {
			fitting = append(fitting, write)
		}
	}
	if len(fitting) == 0 {
		return nil, spent, len(spent) > 0 && s.before == s.after
	}
	first := fitting[0]
	if slices.ContainsFunc(fitting, func(write cue) bool { return write.Process != first.Process }) {
		return nil, spent, false
	}
	// The word may have held this value all along.
	earlier := l.owner.Word(first.Access, s.address, s.size)
	if s.before == s.after && (earlier == nil || arith.Unsigned(earlier) == s.after) && (!w.wasSeen || w.seen == s.after) {
		return nil, append(spent, first), false
	}
	for _, write := range candidates {
		if write.Process == first.Process && write.Seq < first.Seq {
			spent = append(spent, write)
		}
	}
	return []cue{first}, spent, len(fitting) == 1
}

// explainSum is for a counter. It counts from the highest value that the counter may have had.
func (l *level) explainSum(w *word, s sighting, candidates []cue) (landed []cue, exact bool) {
	if len(candidates) == 0 {
		return nil, false
	}
	oldest := slices.MinFunc(candidates, func(a, b cue) int { return cmp.Compare(a.Began.Of(a.Owner), b.Began.Of(b.Owner)) })
	earlier := l.owner.Word(oldest.Access, s.address, s.size)
	if earlier == nil {
		return nil, false
	}
	base := arith.Unsigned(earlier)
	if w.wasSeen && base < w.seen && w.seen <= s.after && w.seen <= s.before {
		base = w.seen
	}
	if base >= s.after && s.before < s.after {
		base = 0 // it has been reset since
	}
	several := slices.ContainsFunc(candidates, func(write cue) bool { return write.Process != candidates[0].Process })
	for i, write := range candidates {
		value, known := write.operand(s.size)
		if !known || write.Operator != schema.OperatorSum || value == 0 || base >= s.after || value > s.after-base {
			return nil, false
		}
		// Which of several origins' additions have landed shows only once all have.
		if base += value; base == s.after && (!several || i == len(candidates)-1) {
			return candidates[:i+1], true
		}
	}
	return nil, false
}

// land lets the owner rely on a write that it has seen, and on those that the write vouches for.
func (l *level) land(write cue, call model.Call) {
	l.owner.Land(write.Access, exposed.Itself, call)
	if write.data != nil {
		l.owner.Land(write.data, exposed.BySignal, call)
	}
	for b := write.fenced; b != nil; {
		for _, earlier := range b.writes {
			l.owner.Land(earlier, exposed.ByFence, call)
		}
		next := b.previous
		b.writes, b.previous, b = nil, nil, next
	}
}
