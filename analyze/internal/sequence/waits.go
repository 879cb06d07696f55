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

// waitResult is what a wait or a test saw of one word, at its entry and at its exit.
type waitResult struct {
	key           wordKey
	bytes         op.Span // its addresses
	before, after uint64
	entered       order.Stamp
	call          op.Call
}

// explanation says which writes gave a word the value that a wait saw.
type explanation struct {
	arrived  []*write // the writes that must have arrived
	obsolete []*write // the writes that can explain no later value
	// exact is false if other writes may have arrived too, or if the value may have got there in another way.
	exact bool
}

// resultsOf returns the words that satisfied a wait. If the comparison is unknown, it returns all of them.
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

// wait orders a call like shmem_wait_until after the writes whose values it saw:
//
//  1. If timestamps cannot tell whether those writes have been taken yet, the rank stalls until they have.
//  2. Each word's value is explained by the pending writes to it, both the program's and nested ones.
//  3. The rank joins the vector clocks of the program's writes that must have arrived, and its target is notified of
//     all that did.
//  4. A value without an exact explanation counts as a possible sync.
func (s *Sequencer) wait(r *rank, w *op.Wait) state {
	if !s.job.IsOrdered || r.waiter == nil {
		return runnable
	}
	results, t := resultsOf(r, w), r.waiter
	timesTell := s.job.OneClock && !s.job.HasStreams
	mayGoOn := timesTell || r.isForced || s.hasWritesFor(r, results)
	if !mayGoOn {
		return stalled
	}
	call := w.Op.Call
	isPeek := w.Op.Operation.Variant == schema.VariantPeek
	exact := w.Op.Remote.Window != nil
	nestedScope := w.NestedScope
	s.tellTarget(r, r.stampAt(&w.Entered), &order.Waited{Wait: w})
	var arrived, unsure []*write
	var heard []order.Stamp
	for _, result := range results {
		o := t.consume(result)
		arrived, unsure, exact = append(arrived, o.arrived...), append(unsure, o.obsolete...), exact && o.exact
		for _, write := range o.arrived {
			if write.origin != r.Process {
				heard = append(heard, write.began)
			}
		}
		result.key = wordKey{nestedScope, result.bytes.Start}
		nested := t.consume(result)
		arrived, unsure = append(arrived, nested.arrived...), append(unsure, nested.obsolete...)
	}
	s.orderAfter(r, heard...)
	for _, write := range unsure {
		s.notify(r, write, order.MayBePart, call)
	}
	for _, write := range arrived {
		s.notifyArrival(r, write, call)
	}
	if !exact || len(arrived) == 0 && isPeek {
		s.notePossibleSync(r, op.ReadRemote)
		t.sawUnknownWrite = true
	}
	return runnable
}

// hasWritesFor reports whether the writes that a wait saw have been taken, and sets the rank's isExplained. For a
// counter that several ranks may add to it returns false, since which additions the wait saw is known only once no rank
// can go on.
func (s *Sequencer) hasWritesFor(r *rank, results []waitResult) bool {
	hasAll := true
	r.isExplained = true
	for _, result := range results {
		o := r.waiter.explain(result)
		hasSome := len(o.arrived)+len(o.obsolete) > 0 && s.job.OneClock
		mayBeOthers := len(s.job.Processes) > 2 && len(o.arrived) > 0 && o.arrived[0].operator == schema.OperatorSum
		hasAll, r.isExplained = hasAll && (o.exact || hasSome) && !mayBeOthers, r.isExplained && (o.exact || len(o.arrived) > 0)
	}
	return hasAll
}

func (w *write) isLong() bool { return w.remote.Target.Size() > op.WordSize }

// notifyArrival tells a target that it may rely on a write that its wait has seen. It may also rely on the put that the
// write is the signal of, and on all writes that a fence ordered before it.
func (s *Sequencer) notifyArrival(r *rank, w *write, wait op.Call) {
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

// notify tells a target why it may rely on a write, unless the write is already known to have taken effect.
func (s *Sequencer) notify(r *rank, w *write, by order.Notification, wait op.Call) {
	if w.hasTakenEffect(r.now) {
		return
	}
	if by < order.ByPart {
		w.visibleAt = r.now.Position
	}
	s.tellTarget(r, r.now, &order.Notify{At: op.At{Time: r.time, Nested: w.nested}, Origin: w.origin.Rank, Domain: w.remote.Domain, Serial: w.serial, By: by, Wait: wait})
}

// candidates returns the pending writes to a word, each origin's in order. It leaves out those that are known to have
// begun after the wait returned.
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

// explain works out which writes gave a word its value. The word is a counter if any candidate adds to it, and
// otherwise a flag.
func (t *waiter) explain(result waitResult) (o explanation) {
	candidates := t.candidates(result)
	if !slices.ContainsFunc(candidates, func(w *write) bool { return w.operator == schema.OperatorSum }) {
		return t.explainStore(result, candidates)
	}
	o.arrived = t.explainSum(result, candidates)
	// If that fails, try without the additions that had taken effect before the wait began.
	if o.arrived == nil {
		hasTakenEffect := func(w *write) bool { return w.hasTakenEffect(result.entered) }
		o.obsolete = slices.DeleteFunc(slices.Clone(candidates), func(w *write) bool { return !hasTakenEffect(w) })
		o.arrived = t.explainSum(result, slices.DeleteFunc(candidates, hasTakenEffect))
	}
	o.exact = o.arrived != nil
	return o
}

// consume is explain, but also forgets the writes that cannot explain a later wait, and remembers the value.
func (t *waiter) consume(result waitResult) explanation {
	o := t.explain(result)
	isUsed := map[*write]bool{}
	for _, w := range slices.Concat(o.obsolete, o.arrived) {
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

// heldBefore returns a word's value in the target's last snapshot that happens before a write.
func (t *waiter) heldBefore(w *write, result waitResult) (value uint64, known bool) {
	held := t.memory.Before(result.bytes, w.began.Of(t.memory.Target.Rank))
	return arith.Unsigned(held), held != nil
}

// explainStore explains a word that is overwritten rather than added to. A write has surely arrived only if it stores
// the value that the wait saw, no other origin stores that value, and the word cannot have held the value all along.
func (t *waiter) explainStore(result waitResult, candidates []*write) (o explanation) {
	var fitting []*write
	for _, w := range candidates {
		stores := w.operator == schema.OperatorNone || w.operator == schema.OperatorReplace || w.operator == schema.OperatorCompareSwap
		switch value, known := w.operand(result.key.place, result.bytes.Size()); {
		case w.hasTakenEffect(result.entered):
			o.obsolete = append(o.obsolete, w)
		case !known || !stores:
			return o
		case value == result.after:
			fitting = append(fitting, w)
		}
	}
	if len(fitting) == 0 {
		o.exact = len(o.obsolete) > 0 && result.before == result.after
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
		o.obsolete = append(o.obsolete, first)
		return o
	}
	for _, w := range candidates {
		if w.origin == first.origin && w.serial < first.serial {
			o.obsolete = append(o.obsolete, w)
		}
	}
	o.arrived, o.exact = []*write{first}, len(fitting) == 1
	return o
}

// wasReset reports whether a snapshot since the last wait on a flag shows another value in it.
func (t *waiter) wasReset(result waitResult, last *word) bool {
	value := binary.LittleEndian.AppendUint64(nil, result.after)
	return last.wasSeen && t.memory.HeldOther(result.bytes, value[:result.bytes.Size()], last.seenAt)
}

// explainSum returns the additions that gave a counter its value, or nil if no prefix of the candidates adds up to
// that. It counts from the highest value that the counter may have had before them.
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
		// With several origins, the sum shows which additions have arrived only once all of them have.
		if base == result.after && (!haveSeveralOrigins || i == len(candidates)-1) {
			return candidates[:i+1]
		}
	}
	return nil
}
