package listing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

var typeSizes = map[string]int64{
	"byte": 1, "int8_t": 1, "uint8_t": 1, "int16_t": 2, "uint16_t": 2, "int32_t": 4, "uint32_t": 4,
	"int64_t": 8, "uint64_t": 8, "float": 4, "double": 8,
}

func typeNamed(name string) (*datatype.Type, error) {
	index := slices.IndexFunc(schema.Elements(), func(element schema.Element) bool { return element.Name == name })
	return datatype.NewElement(int64(index), typeSizes[name], typeSizes[name])
}

// ReadAs makes buffers print as elements of the named C type. An empty name leaves each buffer its own datatype.
func (f *Filter) ReadAs(name string) (err error) {
	if name == "" {
		return nil
	} else if typeSizes[name] == 0 {
		return fmt.Errorf("there is no type %q; use byte, float, double, or int8_t to uint64_t", name)
	}
	f.as, err = typeNamed(name)
	return err
}

func shown(snapshot *schema.Snapshot) bool {
	return slices.Contains([]schema.Part{schema.PartPayload, schema.PartSample, schema.PartFolded, schema.PartChanged}, snapshot.Part)
}

// label says which memory a snapshot shows, and when. Seq is the call in which it was taken.
func label(snapshot *schema.Snapshot, seq int64) string {
	if snapshot.Side == schema.SideExposed {
		when := map[bool]string{false: "by its entry", true: "by its exit"}[snapshot.Has(schema.MarkAtExit)]
		return fmt.Sprintf("exposed allocation %d, changed %s, from byte %d", snapshot.Owner, when, snapshot.Offset)
	}
	text := map[schema.Side]string{schema.SideSend: "source", schema.SideRecv: "destination", schema.SideCompare: "second operand"}[snapshot.Side]
	add := func(wanted bool, format string, arguments ...any) {
		if wanted {
			text += fmt.Sprintf(format, arguments...)
		}
	}
	add(snapshot.Owner != seq, " of call %d", snapshot.Owner)
	add(snapshot.Segment != 0, ", segment %d", snapshot.Segment)
	add(snapshot.Part == schema.PartSample, ", sampled from byte %d", snapshot.Offset)
	switch {
	case snapshot.Has(schema.MarkAtInit):
		return text + ", at init"
	case snapshot.Has(schema.MarkLate):
		return text + ", after completion"
	case snapshot.Has(schema.MarkFinal):
		return text + ", at completion"
	case snapshot.Has(schema.MarkInitial):
		return text + ", as given"
	}
	return text + ", meanwhile"
}

// printSnapshot prints a snapshot's label, and its elements if its bytes were kept.
func (l *lister) printSnapshot(snapshot *schema.Snapshot, seq int64) error {
	const indent = "            "
	switch heading := indent + label(snapshot, seq); {
	case snapshot.Has(schema.MarkUnreadable):
		l.line("%s: could not be read", heading)
		return nil
	case snapshot.Data == schema.NoData:
		l.line("%s: %d bytes with digest %016x", heading, snapshot.Length, snapshot.Digest)
		return nil
	default:
		l.line("%s: %d bytes", heading, snapshot.Length)
	}
	bytes, err := typeNamed("byte")
	if err != nil {
		return err
	}
	layout, offset := l.as, snapshot.Offset
	if buffer := l.printed[snapshot.Owner][snapshot.Side&1]; snapshot.Side != schema.SideExposed && snapshot.Segment < buffer.Segments {
		layout = cmp.Or(layout, buffer.Segment(snapshot.Segment).Type)
	}
	if layout == nil || layout.Size == 0 || offset < 0 {
		layout, offset = bytes, max(offset, 0)
	}
	length := snapshot.Length
	if l.Elements > 0 {
		length = min(length, int64(l.Elements)*64) // no element is larger
	}
	data, err := l.payloads.Bytes(snapshot.Data, length)
	if err != nil {
		return err
	}
	var row []string
	for at, count := int64(0), 0; at < int64(len(data)); {
		element, _, index := layout.ElementAt(offset + at)
		if len(row) == 0 {
			row = append(row, fmt.Sprintf("%8s", fmt.Sprintf("[%d]", index)))
		}
		end := min(at+element.Size, int64(len(data)))
		row, at, count = append(row, arith.Format(element, data[at:end])), end, count+1
		if count == l.Elements && at < snapshot.Length {
			row, at = append(row, "..."), int64(len(data))
		}
		if int64(len(row)) > max(64/max(element.Size, 4), 2) || at == int64(len(data)) {
			l.line("%s%s", indent, strings.Join(row, " "))
			row = row[:0]
		}
	}
	return nil
}
