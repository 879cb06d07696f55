package delivery

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Distance says how far off something is.
func Distance(distance int64) string {
	if distance < 0 {
		return fmt.Sprintf("%d bytes early", -distance)
	}
	return fmt.Sprintf("%d bytes late", distance)
}

// Shifted returns the finding that data landed so many bytes from where it should have.
func Shifted(distance int64) *model.Finding {
	finding := Accuse(model.OffsetLoss, model.KindShifted, "landed "+Distance(distance), fmt.Sprintf("the same bytes, starting at byte %d", distance))
	finding.WrittenAt = distance
	return finding
}

// ReadShifted returns the finding that data was taken so many bytes from where it should have been.
func ReadShifted(distance int64) *model.Finding {
	finding := Accuse(model.OffsetLoss, model.KindReadShifted, "got data that was read "+Distance(distance),
		fmt.Sprintf("these are the source's bytes from byte %d on", distance))
	finding.ReadAt = distance
	return finding
}

// Varied reports whether bytes differ among themselves, so that finding them elsewhere means something.
func Varied(data []byte) bool { return len(data) > 0 && bytes.Count(data, data[:1]) < len(data) }

// Distinctive reports whether bytes are unlikely to be matched by chance, as a small number is.
func Distinctive(data []byte) bool {
	return Varied(data) && len(data)-bytes.Count(data, []byte{0})-bytes.Count(data, []byte{0xff}) >= 4
}

// WithMargins returns a dense source's bytes with whatever was recorded on either side, and where
// the payload starts among them.
func WithMargins(source *model.Buffer, payload []byte) (extended []byte, start int) {
	extended = payload
	if layout := source.First; source.Segments == 1 && layout.Type != nil && layout.Type.Dense(layout.Count) {
		for _, margin := range source.Context(schema.PartNearby) {
			if data := source.Op.Process.Bytes(&margin); margin.Offset < layout.Type.Low {
				extended, start = slices.Concat(data, extended), len(data)
			} else {
				extended = slices.Concat(extended, data)
			}
		}
	}
	return extended, start
}

// FindShift returns how far from start the bytes lie in extended, if they are there.
func FindShift(extended []byte, start int, data []byte) (distance int64, found bool) {
	at := bytes.Index(extended, data)
	if at < 0 || at == start || !Varied(data) || len(data) < 4 {
		return 0, false
	}
	// A payload that repeats itself fits with or without the shift, which then rests on the margin alone.
	beyond := min(max(at-start, start-at), len(data))
	margin, rest, unshifted := data[:beyond], data[beyond:], extended[min(start+beyond, len(extended)):]
	if at > start {
		margin, rest, unshifted = data[len(data)-beyond:], data[:len(data)-beyond], extended[start:]
	}
	return int64(at - start), len(rest) == 0 || !bytes.HasPrefix(unshifted, rest) || Distinctive(margin)
}

// A shorter overlap convinces only if the bytes beside it are accounted for.
const convincingOverlap = 16

func (d *Delivery) shifted(want, got []byte) *model.Finding {
	extended, start := WithMargins(d.From.Buffer, want)
	if distance, found := FindShift(extended, start, got); found && !d.To.Content().Has(schema.MarkUntouched) {
		return ReadShifted(distance)
	}
	before := d.To.bytesOf(d.To.Marked(schema.MarkInitial))
	untouched := func(from, to int) bool { return len(before) >= to && bytes.Equal(before[from:to], got[from:to]) }
	size := len(want)
	for _, shift := range candidateShifts(want, got) {
		overlap := size - max(shift, -shift)
		source, unshifted, landed, rest := want[:overlap], want[size-overlap:], got[size-overlap:], 0
		if shift < 0 {
			source, unshifted, landed, rest = unshifted, source, got[:overlap], overlap
		}
		if !bytes.Equal(source, landed) || bytes.Equal(unshifted, landed) || !Varied(source) || untouched(0, size) {
			continue
		}
		if untouched(rest, rest+size-overlap) || before == nil && overlap >= max(convincingOverlap, size/2) {
			return Shifted(int64(shift))
		}
		if overlap >= max(convincingOverlap, size/2) {
			return ReadShifted(int64(-shift))
		}
	}
	return nil
}

func candidateShifts(want, got []byte) []int {
	var shifts []int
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
