package schema

import (
	"fmt"
	"path/filepath"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// The folders of a trace. Each holds one file for each process.
const (
	processesFolder   = "processes"
	eventsFolder      = "events"
	snapshotsFolder   = "snapshots"
	completionsFolder = "completions"
	payloadsFolder    = "payloads"
	sitesFolder       = "sites"
)

func tablePath(dir, folder, process string) string {
	return filepath.Join(dir, folder, process+".parquet")
}

func manifestPath(dir, process string) string {
	return filepath.Join(dir, processesFolder, process+".json")
}

var eventColumns = []table.Column[Event]{
	{Name: "seq", Int: func(e *Event) *int64 { return &e.Seq }},
	{Name: "call", Text: &table.Text[Event]{Get: func(e *Event) string { return e.Operation.Name }, Parse: parseCall}},
	{Name: "phase", Int: func(e *Event) *int64 { return (*int64)(&e.Phase) }},
	{Name: "thread", Int: func(e *Event) *int64 { return &e.Thread }},
	{Name: "parent", Int: func(e *Event) *int64 { return &e.Parent }},
	{Name: "site", Int: func(e *Event) *int64 { return &e.Site }},
	{Name: "start_ns", Int: func(e *Event) *int64 { return &e.Start }},
	{Name: "end_ns", Int: func(e *Event) *int64 { return &e.End }},
	{Name: "result", Int: func(e *Event) *int64 { return &e.Result }},
	{Name: "polls", Int: func(e *Event) *int64 { return &e.Polls }},
	{Name: "object", Int: func(e *Event) *int64 { return &e.Object }},
	{Name: "stream", Int: func(e *Event) *int64 { return &e.Stream }},
	{Name: "peer", Int: func(e *Event) *int64 { return &e.Peer }},
	{Name: "tag", Int: func(e *Event) *int64 { return &e.Tag }},
	{Name: "source", Int: func(e *Event) *int64 { return &e.Source }},
	{Name: "source_tag", Int: func(e *Event) *int64 { return &e.SourceTag }},
	{Name: "operator", Int: func(e *Event) *int64 { return (*int64)(&e.Operator) }},
	{Name: "flags", Int: func(e *Event) *int64 { return (*int64)(&e.Flags) }},
	{Name: "handle", Int: func(e *Event) *int64 { return &e.Handle }},
	{Name: "target_displacement", Int: func(e *Event) *int64 { return &e.Target.Address }},
	{Name: "target_count", Int: func(e *Event) *int64 { return &e.Target.Count }},
	{Name: "target_type", Int: func(e *Event) *int64 { return &e.Target.Type }},
	{Name: "args", List: func(e *Event) *[]int64 { return &e.Args }},
	{Name: "send_address", Int: func(e *Event) *int64 { return &e.Send.Address }},
	{Name: "send_count", Int: func(e *Event) *int64 { return &e.Send.Count }},
	{Name: "send_type", Int: func(e *Event) *int64 { return &e.Send.Type }},
	{Name: "send_segments", Int: func(e *Event) *int64 { return &e.Send.Segments }},
	{Name: "send_allocation", Int: func(e *Event) *int64 { return &e.Send.Allocation }},
	{Name: "recv_address", Int: func(e *Event) *int64 { return &e.Recv.Address }},
	{Name: "recv_count", Int: func(e *Event) *int64 { return &e.Recv.Count }},
	{Name: "recv_type", Int: func(e *Event) *int64 { return &e.Recv.Type }},
	{Name: "recv_segments", Int: func(e *Event) *int64 { return &e.Recv.Segments }},
	{Name: "recv_allocation", Int: func(e *Event) *int64 { return &e.Recv.Allocation }},
}

func parseCall(name string) (func(*Event), error) {
	operation := Lookup(name)
	if operation == nil {
		return nil, fmt.Errorf("unknown call %.80q; a newer verbatim may know it", name)
	}
	return func(e *Event) { e.Operation = operation }, nil
}

var snapshotColumns = []table.Column[Snapshot]{
	{Name: "event", Key: true},
	{Name: "owner", Int: func(s *Snapshot) *int64 { return &s.Owner }},
	{Name: "side", Int: func(s *Snapshot) *int64 { return (*int64)(&s.Side) }},
	{Name: "part", Int: func(s *Snapshot) *int64 { return (*int64)(&s.Part) }},
	{Name: "marks", Int: func(s *Snapshot) *int64 { return (*int64)(&s.Marks) }},
	{Name: "segment", Int: func(s *Snapshot) *int64 { return &s.Segment }},
	{Name: "start", Int: func(s *Snapshot) *int64 { return &s.Offset }},
	{Name: "length", Int: func(s *Snapshot) *int64 { return &s.Length }},
	{Name: "digest", Bits: func(s *Snapshot) *uint64 { return &s.Digest }},
	{Name: "changed", Bits: func(s *Snapshot) *uint64 { return &s.Changed }},
	{Name: "data", Int: func(s *Snapshot) *int64 { return &s.Data }},
}

var completionColumns = []table.Column[Completion]{
	{Name: "event", Key: true},
	{Name: "request", Int: func(c *Completion) *int64 { return &c.Request }},
	{Name: "outcome", Int: func(c *Completion) *int64 { return (*int64)(&c.Outcome) }},
	{Name: "source", Int: func(c *Completion) *int64 { return &c.Source }},
	{Name: "tag", Int: func(c *Completion) *int64 { return &c.Tag }},
	{Name: "bytes", Int: func(c *Completion) *int64 { return &c.Bytes }},
}
