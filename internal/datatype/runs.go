package datatype

import "github.com/verbatim-hpc/verbatim/schema"

// X87 numbers have ten bytes of data in a slot of sixteen.
const (
	X87Bytes = 10
	X87Slot  = 16
)

// Run is a range of memory whose bytes are adjacent when packed too.
type Run struct {
	Address, Length int64
	Packed          int64 // where it starts among the packed bytes
	Extended        bool  // it consists of x87 slots
}

// End returns the address after the run.
func (r Run) End() int64 { return r.Address + r.Length }

// Runs lists the memory of count items in packed order. It returns false if that takes more than
// limit runs.
func (t *Type) Runs(address, count int64, limit int) ([]Run, bool) {
	return t.RunsInto(nil, address, count, limit)
}

// RunsInto is like Runs, but appends to buffer, which must be empty.
func (t *Type) RunsInto(buffer []Run, address, count int64, limit int) ([]Run, bool) {
	w := walker{runs: buffer, limit: limit, steps: 8 * limit}
	complete := w.items(t, address, count)
	return w.runs, complete
}

type walker struct {
	runs         []Run
	packed       int64
	limit, steps int // adjacent runs merge, so the work needs a bound of its own
}

func (w *walker) add(address, length int64, extended bool) bool {
	if last := len(w.runs) - 1; last >= 0 && w.runs[last].End() == address && w.runs[last].Extended == extended {
		w.runs[last].Length += length
	} else if length > 0 {
		w.runs = append(w.runs, Run{address, length, w.packed, extended})
	}
	w.packed += length
	w.steps--
	return len(w.runs) <= w.limit && w.steps >= 0
}

func (w *walker) items(t *Type, address, count int64) bool {
	if t.Size == 0 || t.Dense(count) {
		return w.add(address+t.Low, count*t.Size, false)
	}
	if t.pieces == nil && t.Extent == t.Size {
		return w.add(address, count*t.Size, t.Extended)
	}
	for item := range count {
		if !w.item(t, address+item*t.Extent) {
			return false
		}
	}
	return true
}

func (w *walker) item(t *Type, address int64) bool {
	switch {
	case t.dense:
		return w.add(address+t.Low, t.Size, false)
	case t.pieces == nil && t.Uniform.Shape == schema.ShapeWithInt:
		return w.add(address, t.Size-4, t.Extended) && w.add(address+t.High-4, 4, false)
	case t.pieces == nil:
		return w.add(address, t.Size, t.Extended)
	}
	for _, piece := range t.pieces {
		for block := range piece.Blocks {
			if !w.items(piece.Type, address+piece.Displacement+block*piece.Stride, piece.Items) {
				return false
			}
		}
	}
	return true
}

// ClearPadding zeroes the padding of x87 numbers in packed bytes, as the recorder does.
func (t *Type) ClearPadding(packed []byte) {
	for at := int64(0); t.Extended && at < int64(len(packed)); {
		element, _, _ := t.ElementAt(at)
		end := min(at+element.Size, int64(len(packed)))
		for slot := at; element.Class == schema.ClassExtended && slot+X87Slot <= end; slot += X87Slot {
			clear(packed[slot+X87Bytes : slot+X87Slot])
		}
		at = end
	}
}

// Hull returns the smallest range of addresses that holds the runs.
func Hull(runs []Run) (low, high int64) {
	for i, run := range runs {
		if i == 0 {
			low, high = run.Address, run.End()
		}
		low, high = min(low, run.Address), max(high, run.End())
	}
	return low, high
}
