package explain

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

func describeDistance(distance int64) string {
	if distance < 0 {
		return fmt.Sprintf("%d bytes early", -distance)
	}
	return fmt.Sprintf("%d bytes late", distance)
}

func landedShifted(distance int64) *Explanation {
	return &Explanation{Kind: "shift", Message: "landed " + describeDistance(distance),
		Text: fmt.Sprintf("the same bytes, starting at byte %d", distance), WrittenAt: distance, IsShift: true}
}

func readShifted(distance int64) *Explanation {
	return &Explanation{Kind: "shifted source", Message: "got data that was read " + describeDistance(distance),
		Text: fmt.Sprintf("these are the source's bytes from byte %d on", distance), ReadAt: distance, IsShift: true}
}

// withGuardBytes returns a dense source's bytes with whatever was recorded on either side, and where the payload
// starts among them.
func withGuardBytes(source *op.Buffer, payload []byte) (extended []byte, start int) {
	extended = payload
	if source.Segments != 1 || !source.First.IsDense() {
		return extended, 0
	}
	for _, guard := range source.Around(schema.PartNearby) {
		if data := source.Op.Process.Bytes(&guard); guard.Offset < source.First.Type.Low {
			extended, start = slices.Concat(data, extended), len(data)
		} else {
			extended = slices.Concat(extended, data)
		}
	}
	return extended, start
}

// findShift searches for data in a source with its guard bytes, as withGuardBytes returns them. It returns the distance
// from start, where the payload begins, if that is convincing evidence of a shift.
func findShift(extended []byte, start int, data []byte) (distance int64, found bool) {
	at := bytes.Index(extended, data)
	isSignificant := Varied(data) && len(data) >= 4
	if at < 0 || at == start || !isSignificant {
		return 0, false
	}
	// A payload with a repeating pattern matches with or without the shift. Only the guard bytes are then evidence, so
	// they must be distinctive.
	beyond := min(max(at-start, start-at), len(data))
	guard, rest, unshifted := data[:beyond], data[beyond:], extended[min(start+beyond, len(extended)):]
	if at > start {
		guard, rest, unshifted = data[len(data)-beyond:], data[:len(data)-beyond], extended[start:]
	}
	return int64(at - start), len(rest) == 0 || !bytes.HasPrefix(unshifted, rest) || Distinctive(guard)
}

// convincingOverlap is how many bytes must match to show a shift by themselves. Fewer are enough only if the bytes
// beside them are accounted for too.
const convincingOverlap = 16

// Shift tests whether the data was read or written a few bytes from the right place. If the rest of the destination is
// untouched, the write was shifted. If it holds other bytes, the read was.
func Shift(t *Transfer) *Explanation {
	want, got := t.From.Bytes(), t.To.Bytes()
	if want == nil || got == nil {
		return nil
	}
	extended, start := withGuardBytes(t.From.Buffer, want)
	if distance, found := findShift(extended, start, got); found && !t.To.IsUntouched() {
		return readShifted(distance)
	}
	before, size := t.To.BytesOf(t.To.Marked(schema.MarkInitial)), len(want)
	isUntouched := func(from, to int) bool { return len(before) >= to && bytes.Equal(before[from:to], got[from:to]) }
	if isUntouched(0, size) {
		return nil
	}
	for _, shift := range candidateShifts(want, got) {
		overlap := size - max(shift, -shift)
		source := want[:overlap]
		unshifted := want[size-overlap:]
		landed := got[size-overlap:]
		rest := 0
		if shift < 0 {
			source, unshifted, landed, rest = unshifted, source, got[:overlap], overlap
		}
		if !bytes.Equal(source, landed) || bytes.Equal(unshifted, landed) || !Varied(source) {
			continue
		}
		switch convinces := overlap >= max(convincingOverlap, size/2); {
		case isUntouched(rest, rest+size-overlap) || before == nil && convinces:
			return landedShifted(int64(shift))
		case convinces:
			return readShifted(int64(-shift))
		}
	}
	return nil
}

// candidateShifts returns the shifts to try: all small ones, and those at which the first bytes of either payload occur
// in the other.
func candidateShifts(want, got []byte) (shifts []int) {
	for distance := 1; distance <= min(len(want)-4, schema.HeadSize); distance++ {
		shifts = append(shifts, -distance, distance)
	}
	probe := min(len(want), schema.HeadSize)
	if at := bytes.Index(want[1:], got[:probe]); at >= 0 {
		shifts = append(shifts, -at-1)
	}
	if at := bytes.Index(got[1:], want[:probe]); at >= 0 {
		shifts = append(shifts, at+1)
	}
	return shifts
}
