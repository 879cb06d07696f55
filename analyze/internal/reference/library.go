package reference

// This file is the simulated library: when bytes arrive, and what a fault does to them.

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// transfer is an access that the library has accepted, with the memory that it concerns.
type transfer struct {
	access
	source, target, result Buffer
	fault                  *fault
	after                  []*transfer // the transfers that it may not overtake
	landed                 bool
	arrived                []bool // marks the elements that an accumulate has updated, if it lands in parts
}

// fault is what the library does wrong in one operation.
type fault struct {
	tamper                      func(data []byte)
	readShift, writeShift       int
	lost, twice, late, overruns bool
	ignoresType                 bool
	betweenSnapshots            bool // the overrun came inside a call that takes window snapshots
}

// Delivers makes the operation deliver data in place of its first bytes. An atomic returns the data if it fetches, and
// otherwise leaves it in the target.
func (o *Op) Delivers(data string) { o.fault.tamper = func(right []byte) { copy(right, data) } }

// FlipsBit makes the operation deliver one wrong bit.
func (o *Op) FlipsBit(bit int) {
	o.fault.tamper = func(data []byte) { data[bit/8%len(data)] ^= 1 << (bit % 8) }
}

// IsLost makes the operation write nothing. An atomic still fetches.
func (o *Op) IsLost() { o.fault.lost = true }

// IsDoubled makes an atomic apply its operand twice.
func (o *Op) IsDoubled() { o.fault.twice = true }

// ReadsAt makes the operation read shift bytes away from its source.
func (o *Op) ReadsAt(shift int) { o.fault.readShift = shift }

// WritesAt makes the operation write shift bytes away from its destination.
func (o *Op) WritesAt(shift int) { o.fault.writeShift = shift }

// IgnoresType makes the operation treat its buffers as contiguous.
func (o *Op) IgnoresType() { o.fault.ignoresType = true }

// Overruns makes the operation also change the word after its destination.
func (o *Op) Overruns() { o.fault.overruns = true }

// IsLate keeps the operation's bytes in flight until Lands is called, even after it completes.
func (o *Op) IsLate() { o.fault.late = true }

// Fails makes the operation's call return an error code.
func (o *Op) Fails(code int64) {
	o.call.event.Result, o.status.Outcome = code, schema.OutcomeFailed
}

// Lands delivers the operation's bytes now, between calls.
func (o *Op) Lands() {
	o.rank.job.finishCalls()
	o.fault.late = false
	for _, t := range o.transfers {
		t.land()
	}
}

// LandsPartly applies the chosen elements of an accumulate now. That is legal, since only each element is atomic.
func (o *Op) LandsPartly(isChosen func(element int) bool) {
	o.rank.job.finishCalls()
	o.transfers[0].landElements(isChosen)
}

func (t *transfer) landElements(isChosen func(element int) bool) {
	if t.arrived == nil {
		t.arrived = make([]bool, t.size/word)
	}
	for i, hasArrived := range t.arrived {
		if !hasArrived && isChosen(i) {
			element := t.target.Slice(i*word, word)
			element.write(t.apply(element.read(), i*word))
			t.arrived[i] = true
		}
	}
}

// Sees makes the library write the data into the rank's window, inside the rank's latest call.
func (r *Rank) Sees(w *Window, offset int, data string) {
	r.job.doWork()
	if r.open == nil {
		r.job.t.Fatalf("rank %d's last call has returned", r.number)
	}
	w.At(r.number, offset, len(data)).write([]byte(data))
}

// launch puts a transfer in flight, to begin after the operation's call was entered.
func (o *Op) launch(t *transfer) *transfer {
	j := o.rank.job
	t.begin = j.history.add(o.call.entry)
	t.end = j.history.add(t.begin)
	t.offset, t.size, t.site = t.target.offset, t.target.size, o.call.event.Site
	if t.fault == nil {
		t.fault = &o.fault
	}
	t.target.history.add(&t.access)
	o.transfers, j.inFlight = append(o.transfers, t), append(j.inFlight, t)
	return t
}

// order makes one transfer take effect before another, in the library and for the oracle.
func (j *Job) order(first, second *transfer) {
	second.after = append(second.after, first)
	j.history.order(first.end, second.begin)
}

// completeBy makes the operation take effect by a node, in the library and for the oracle.
func (o *Op) completeBy(by node) {
	for _, t := range o.transfers {
		o.rank.job.completeBy(t, by)
	}
}

func (j *Job) completeBy(t *transfer, by node) {
	j.history.order(t.end, by)
	j.work = append(j.work, t.land)
}

// delivered tells the oracle what a destination holds as the program gets it back.
func (o *Op) delivered(b Buffer) {
	for _, t := range o.transfers {
		if t.result.memory != nil {
			t.fetched = b.read()
			b.stored(t.fetched)
		}
	}
	b.history.observe(o.rank.step(), b.bytes, true)
}

// progress delivers some of the transfers in flight, wholly or in part. An overrun is held back until the call that
// completes it, since between calls it could not be told from the program's own store.
func (j *Job) progress() {
	j.inFlight = slices.DeleteFunc(j.inFlight, func(t *transfer) bool { return t.landed })
	for _, t := range j.inFlight {
		if t.landed || t.fault.overruns || !j.Timing.chance(j.Timing.LandsEarly) {
			continue
		}
		mayTear := len(t.operand) > word && len(t.after) == 0 && t.fault.isNone()
		switch {
		case mayTear && !t.atomic && j.Timing.chance(30):
			t.target.write(t.operand[:j.Timing.Random.IntN(t.size)])
		case mayTear && t.atomic && t.result.memory == nil && j.Timing.SplitsAccumulates:
			t.landElements(func(int) bool { return j.Timing.chance(60) })
		default:
			t.land()
		}
	}
}

func (f *fault) isNone() bool {
	misplaces := f.readShift != 0 || f.writeShift != 0 || f.ignoresType
	return f.tamper == nil && !misplaces && !f.lost && !f.late
}

// land carries out the transfer, with its fault, after those that it may not overtake.
func (t *transfer) land() {
	f := t.fault
	if t.landed || f.late {
		return
	}
	for _, earlier := range t.after {
		earlier.land()
	}
	t.landed, t.after = true, nil
	switch {
	case t.arrived != nil:
		t.landElements(func(int) bool { return true })
	case t.atomic:
		old := t.target.read()
		value := t.apply(old, 0)
		if f.twice {
			value = t.apply(value, 0)
		}
		if t.result.memory == nil {
			f.deliver(t.target, value)
			return
		}
		if !f.lost {
			t.target.write(value)
		}
		(&fault{tamper: f.tamper, overruns: f.overruns}).deliver(t.result, old)
	case t.result.memory != nil:
		f.deliver(t.result, t.target.Slice(f.readShift, t.size).read())
	case f.ignoresType:
		f.deliver(t.target.flat(), t.source.flat().read())
	case f.readShift != 0:
		f.deliver(t.target, t.source.Slice(f.readShift, t.size).read())
	default:
		f.deliver(t.target, t.operand)
	}
}

func (f *fault) deliver(to Buffer, data []byte) {
	if f.lost || len(data) == 0 {
		return
	}
	if f.tamper != nil {
		data = slices.Clone(data)
		f.tamper(data)
	}
	to.Slice(f.writeShift, to.size).write(data)
	if f.overruns {
		to.flat().Slice(to.span(), word).write([]byte("overrun!"))
		f.betweenSnapshots = to.rank.open != nil && slices.ContainsFunc(to.rank.open.event.Snapshots, func(s schema.Snapshot) bool {
			return s.Side == schema.SideExposed
		})
	}
}

// apply returns what the access leaves in bytes that held value, and that begin at the offset at within the access.
func (a *access) apply(value []byte, at int) []byte {
	switch a.operator {
	case schema.OperatorNoOp:
		return value
	case schema.OperatorCompareSwap:
		if !bytes.Equal(value, a.compare) {
			return value
		}
		return a.operand
	case schema.OperatorReplace:
		return a.operand[at : at+len(value)]
	}
	return combine(a.operator, cmp.Or(a.element, Int64), value, a.operand[at:])
}

// combine applies an operator to each word of left, with the same word of right.
func combine(operator schema.Operator, element Type, left, right []byte) (result []byte) {
	for at := 0; at < min(len(left), len(right)); at += word {
		a, b := binary.LittleEndian.Uint64(left[at:]), binary.LittleEndian.Uint64(right[at:])
		switch {
		case operator == schema.OperatorSum && element == Double:
			a = math.Float64bits(math.Float64frombits(a) + math.Float64frombits(b))
		case operator == schema.OperatorSum:
			a += b
		case operator == schema.OperatorBxor:
			a ^= b
		case operator == schema.OperatorMax && element == Uint64:
			a = max(a, b)
		case operator == schema.OperatorMax && element == Int64:
			a = uint64(max(int64(a), int64(b)))
		default:
			panic("the simulated library has no " + operator.String() + " for this type")
		}
		result = binary.LittleEndian.AppendUint64(result, a)
	}
	return result
}
