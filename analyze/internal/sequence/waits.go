package sequence

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// waitResult is one word as a wait or a test found it and left it.
type waitResult struct {
	key           wordKey
	bytes         op.Span // its addresses
	before, after uint64
	entered       order.Stamp
	call          op.Call
}

// origin is how a word came to hold a value.
type origin struct {
	landed []*write // must have landed
	spent  []*write // can explain no later value
	// exact is clear if others may have landed too, or if the value may have got there in another way.
	exact bool
}

// resultsOf returns the words that satisfied a wait.
func resultsOf(r *rank, w *op.Wait) (results []waitResult) {
	remote, size := w.Op.Remote, w.Element.Size
	for i := range w.Indexes {
		if remote.Window == nil || w.Comparison < schema.UnknownComparison && !w.Holds(w.After, i, w.IsSigned()) {
			continue
		}
		results = append(results, waitResult{key: wordKey{remote.Window.Scope, remote.Target.Address + i*size},
			bytes:  op.Span{Start: w.Address + i*size, End: w.Address + (i+1)*size},
			before: w.Word(w.Before, i), after: w.Word(w.After, i), entered: r.stampAt(&w.Entered), call: w.Op.Call})
	}
	return results
}

// wait orders a wait after the writes whose values it saw.
func (s *Sequencer) wait(r *rank, w *op.Wait) state {
	if !s.job.IsOrdered || r.waiter == nil {
		return runnable
	}
	results, t := resultsOf(r, w), r.waiter
	timesTell := s.job.OneClock && !s.job.HasStreams
	mayGoOn := timesTell || r.isFed || s.hasWritesFor(r, results)
	if !mayGoOn {
		return starved
	}
	call := w.Op.Call
	isPeek := w.Op.Operation.Variant == schema.VariantPeek
	exact := w.Op.Remote.Window != nil
	nestedScope := w.NestedScope
	s.tell(r, r.stampAt(&w.Entered), &order.Waited{Wait: w})
	var landed, unsure []*write
	var heard []order.Stamp
	for _, result := range results {
		o := t.consume(result)
		landed, unsure, exact = append(landed, o.landed...), append(unsure, o.spent...), exact && o.exact
		for _, write := range o.landed {
			if write.origin != r.Process {
				heard = append(heard, write.began)
			}
		}
		result.key = wordKey{nestedScope, result.bytes.Start}
		nested := t.consume(result)
		landed, unsure = append(landed, nested.landed...), append(unsure, nested.spent...)
	}
	s.hear(r, heard...)
	for _, write := range unsure {
		s.notify(r, write, order.MayBePart, call)
	}
	for _, write := range landed {
		s.land(r, write, call)
	}
	if !exact || len(landed) == 0 && isPeek {
		s.hint(r, op.ReadRemote)
		t.sawUnknownWrite = true
	}
	return runnable
}

// hasWritesFor reports whether the writes that a wait saw have been taken, where times cannot tell. Which of several
// ranks' additions it saw is known only once no more can be taken.
func (s *Sequencer) hasWritesFor(r *rank, results []waitResult) bool {
	hasAll := true
	r.lacksNothing = true
	for _, result := range results {
		o := r.waiter.explain(result)
		hasSome := len(o.landed)+len(o.spent) > 0 && s.job.OneClock
		mayBeOthers := len(s.job.Processes) > 2 && len(o.landed) > 0 && o.landed[0].operator == schema.OperatorSum
		hasAll, r.lacksNothing = hasAll && (o.exact || hasSome) && !mayBeOthers, r.lacksNothing && (o.exact || len(o.landed) > 0)
	}
	return hasAll
}

func (w *write) isLong() bool { return w.remote.Target.Size() > op.WordSize }

// land lets a target rely on a write that it has seen, and on those that the write vouches for.
func (s *Sequencer) land(r *rank, w *write, wait op.Call) {
	if w.isLong() {
		s.notify(r, w, order.ByPart, wait)
	} else {
		s.notify(r, w, order.ByItself, wait)
	}
	if w.data != nil {
		s.notify(r, w.data, order.BySignal, wait)
	}
	for earlier := w.fenced; earlier != nil; {
		for _, write := range earlier.writes {
			s.notify(r, write, order.ByFence, wait)
		}
		earlier, earlier.writes, earlier.previous = earlier.previous, nil, nil
	}
}

func (s *Sequencer) notify(r *rank, w *write, by order.Notification, wait op.Call) {
	if w.isOver(r.now) {
		return
	}
	if by < order.ByPart {
		w.visibleAt = r.now.Position
	}
	s.tell(r, r.now, &order.Notify{At: op.At{Time: r.time, Nested: w.nested}, Origin: w.origin.Rank, Domain: w.remote.Domain, Serial: w.serial, By: by, Wait: wait})
}

// candidates returns the writes to a word that had begun when a wait returned, each origin's in order.
func (t *waiter) candidates(result waitResult) (writes []*write) {
	if w := t.words[result.key]; w != nil {
		writes = slices.Clone(w.writes[:min(len(w.writes), maxTried)])
	}
	ofWord, offsets := len(writes), op.Span{Start: result.key.place, End: result.key.place + result.bytes.Size()}
	for _, w := range t.long {
		if w.remote.Window.Scope == result.key.window && w.remote.Target.Bounds().Contains(offsets) {
			writes = append(writes, w)
		}
	}
	if len(writes) > ofWord {
		slices.SortStableFunc(writes, func(a, b *write) int { return cmp.Compare(a.serial, b.serial) })
	}
	return slices.DeleteFunc(writes, func(w *write) bool { return w.origin.Clock == result.call.Process.Clock && w.time > result.call.Time })
}

func (t *waiter) explain(result waitResult) (o origin) {
	candidates := t.candidates(result)
	if !slices.ContainsFunc(candidates, func(w *write) bool { return w.operator == schema.OperatorSum }) {
		return t.explainStore(result, candidates)
	}
	o.landed = t.explainSum(result, candidates)
	if o.landed == nil {
		isOver := func(w *write) bool { return w.isOver(result.entered) }
		o.spent = slices.DeleteFunc(slices.Clone(candidates), func(w *write) bool { return !isOver(w) })
		o.landed = t.explainSum(result, slices.DeleteFunc(candidates, isOver))
	}
	o.exact = o.landed != nil
	return o
}

// consume is explain, and forgets the writes that the wait has used up.
func (t *waiter) consume(result waitResult) origin {
	o := t.explain(result)
	isUsed := map[*write]bool{}
	for _, w := range slices.Concat(o.spent, o.landed) {
		isUsed[w] = true
	}
	if len(isUsed) == 0 && t.words[result.key] == nil {
		return o
	}
	t.long = slices.DeleteFunc(t.long, func(w *write) bool { return isUsed[w] })
	w := t.word(result.key)
	tried := min(len(w.writes), maxTried)
	left := slices.DeleteFunc(w.writes[:tried], func(w *write) bool { return isUsed[w] })
	copy(w.writes[tried-len(left):], left)
	w.writes, w.seen, w.wasSeen = w.writes[tried-len(left):], result.after, true
	w.seenAt = result.entered.Position + 1 // a call's exit follows its entry
	return o
}

// heldBefore returns what the target last saw of a word before a write to it could land.
func (t *waiter) heldBefore(w *write, result waitResult) (value uint64, known bool) {
	held := t.memory.Before(result.bytes, w.began.Of(t.memory.Target.Rank))
	return arith.Unsigned(held), held != nil
}

// explainStore is for a word that is overwritten.
func (t *waiter) explainStore(result waitResult, candidates []*write) (o origin) {
	var fitting []*write
	for _, w := range candidates {
		stores := w.operator == schema.OperatorNone || w.operator == schema.OperatorReplace || w.operator == schema.OperatorCompareSwap
		switch value, known := w.operand(result.key.place, result.bytes.Size()); {
		case w.isOver(result.entered):
			o.spent = append(o.spent, w)
		case !known || !stores:
			return o
		case value == result.after:
			fitting = append(fitting, w)
		}
	}
	if len(fitting) == 0 {
		o.exact = len(o.spent) > 0 && result.before == result.after
		return o
	}
	first := fitting[0]
	if slices.ContainsFunc(fitting, func(w *write) bool { return w.origin != first.origin }) {
		return o
	}
	earlier, isKnown := t.heldBefore(first, result)
	last := cmp.Or(t.words[result.key], &word{})
	mayNotHaveChanged := result.before == result.after && (!isKnown || earlier == result.after) && (!last.wasSeen || last.seen == result.after)
	if mayNotHaveChanged && !t.wasReset(result, last) {
		o.spent = append(o.spent, first)
		return o
	}
	for _, w := range candidates {
		if w.origin == first.origin && w.serial < first.serial {
			o.spent = append(o.spent, w)
		}
	}
	o.landed, o.exact = []*write{first}, len(fitting) == 1
	return o
}

// wasReset reports whether a snapshot since the last wait for a flag shows that to have been cleared.
func (t *waiter) wasReset(result waitResult, last *word) bool {
	value := binary.LittleEndian.AppendUint64(nil, result.after)
	return last.wasSeen && t.memory.HeldOther(result.bytes, value[:result.bytes.Size()], last.seenAt)
}

// explainSum returns the additions that gave a counter its value, or nil. It counts from the highest value that the
// counter may have had.
func (t *waiter) explainSum(result waitResult, candidates []*write) []*write {
	if len(candidates) == 0 {
		return nil
	}
	rank := t.memory.Target.Rank
	oldest := slices.MinFunc(candidates, func(a, b *write) int { return cmp.Compare(a.began.Of(rank), b.began.Of(rank)) })
	base, isKnown := t.heldBefore(oldest, result)
	if !isKnown {
		return nil
	}
	last := t.words[result.key]
	wasSeen := last != nil && last.wasSeen
	if wasSeen && base < last.seen && last.seen <= min(result.before, result.after) {
		base = last.seen
	}
	if base >= result.after && result.before < result.after {
		base = 0 // it has been reset since
	}
	haveSeveralOrigins := slices.ContainsFunc(candidates, func(w *write) bool { return w.origin != candidates[0].origin })
	for i, w := range candidates {
		value, known := w.operand(result.key.place, result.bytes.Size())
		if isAddition := known && w.operator == schema.OperatorSum && value != 0; !isAddition || base >= result.after || value > result.after-base {
			return nil
		}
		base += value
		// Which of several origins' additions have landed shows only once all have.
		if base == result.after && (!haveSeveralOrigins || i == len(candidates)-1) {
			return candidates[:i+1]
		}
	}
	return nil
}
