package export

import (
	"cmp"
	"io"

	"github.com/google/pprof/profile"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The indexes of a sample's values.
const (
	callsValue = iota
	timeValue
	findingsValue
	bytesValue
)

// Pprof writes a profile of calls, time, findings and bytes. Each stack is a call under its callers,
// with a tag for its rank.
func Pprof(output io.Writer, trace *schema.Trace) error {
	report, err := analyze.Check(trace)
	if err != nil {
		return err
	}
	b := profileBuilder{locations: map[frame]*profile.Location{}, Profile: profile.Profile{
		SampleType: []*profile.ValueType{
			{Type: "calls", Unit: "count"}, {Type: "time", Unit: "nanoseconds"}, {Type: "findings", Unit: "count"}, {Type: "bytes", Unit: "bytes"},
		},
		// The mapping claims to be fully symbolised, so that pprof opens no file that a trace names.
		Mapping: []*profile.Mapping{{ID: 1, HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}},
	}}
	findings := findingsByCall(report)
	err = eachCall(trace, func(reader *calls.Reader, call *calls.Call) error {
		values, duration := b.sample(reader, call).Value, call.End-call.Start
		if !call.RanOnStream() {
			values[callsValue] += max(call.Polls, 1)
		}
		values[timeValue] += duration
		// A nested call's time is taken out of the outer call's, since pprof adds it back through the stack.
		if call.Outer != nil {
			b.sample(reader, call.Outer).Value[timeValue] -= duration
		}
		if call.Flags&schema.FlagBeneath == 0 {
			values[bytesValue] += call.SendBytes + call.RecvBytes
		}
		for _, finding := range findings[callKey{reader.Process.Name, call.Seq}] {
			values[findingsValue] += finding.Count
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.Write(output)
}

type profileBuilder struct {
	profile.Profile
	locations map[frame]*profile.Location
	reader    *calls.Reader
	samples   map[sampleKey]*profile.Sample // of the reader's process
}

type frame struct {
	function, file string
	line           int64
}

type sampleKey struct {
	operation *schema.Operation
	site      int64
	outer     *profile.Sample
}

// sample returns the sample that a call is added to, and creates it if needed. A nested call's stack continues with its
// outer call's.
func (b *profileBuilder) sample(reader *calls.Reader, call *calls.Call) *profile.Sample {
	if b.reader != reader {
		b.reader, b.samples = reader, map[sampleKey]*profile.Sample{}
	}
	key := sampleKey{operation: call.Operation, site: call.Site}
	if outer := call.Outer; outer != nil {
		alone := *outer
		alone.Outer = nil // follow only one level, since a trace may nest calls without limit
		key.outer = b.sample(reader, &alone)
	}
	if sample := b.samples[key]; sample != nil {
		return sample
	}
	stack := []*profile.Location{b.location(frame{function: call.Operation.Name})}
	if key.outer != nil {
		stack = append(stack, key.outer.Location...)
	} else {
		for _, site := range schema.StackOf(call.Site, func(id int64) schema.Site { return reader.Sites[id] }) {
			stack = append(stack, b.location(frame{safe.Line(cmp.Or(site.Function, site.String())), safe.Line(site.File), site.Line}))
		}
	}
	b.samples[key] = &profile.Sample{Location: stack, Value: make([]int64, len(b.SampleType)), Label: map[string][]string{
		"process": {calls.Name(reader.Process)}, "host": {safe.Line(reader.Process.Host)}, "layer": {string(call.Operation.Layer)},
	}}
	b.Sample = append(b.Sample, b.samples[key])
	return b.samples[key]
}

func (b *profileBuilder) location(f frame) *profile.Location {
	if b.locations[f] == nil {
		id := uint64(len(b.Location) + 1)
		function := &profile.Function{ID: id, Name: f.function, Filename: f.file}
		b.locations[f] = &profile.Location{ID: id, Mapping: b.Mapping[0], Line: []profile.Line{{Function: function, Line: f.line}}}
		b.Function, b.Location = append(b.Function, function), append(b.Location, b.locations[f])
	}
	return b.locations[f]
}
