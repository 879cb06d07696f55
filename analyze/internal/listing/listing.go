// Package listing prints a process's calls and the buffers that were recorded with them.
package listing

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Filter chooses what is printed. See analyze.ShowOptions.
type Filter struct {
	Names    []string
	Seqs     []int64
	Story    []Moment
	Origin   int64 // the Unix time that From, To and the printed times count from
	From, To time.Duration
	Buffers  bool
	Elements int
	as       *datatype.Type
}

// Moment identifies a call by its Seq. For a persistent request, Time also identifies one of its starts.
type Moment struct{ Seq, Time int64 }

// Matches reports whether a call's name matches a pattern with wildcards, ignoring case.
func Matches(pattern, name string) bool {
	matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name))
	return matched
}

type lister struct {
	Filter
	*calls.Reader
	payloads    *schema.Payloads
	line        func(format string, arguments ...any)
	matchesName map[*schema.Operation]bool
	// printed has the buffer layouts of the calls that were printed, by Seq and side. It is filled only if buffers are
	// to be printed.
	printed map[int64][2]op.Buffer
}

// Print prints a line for each call that the filter passes, in the order in which they were made.
func Print(trace *schema.Trace, reader *calls.Reader, filter Filter, line func(string, ...any)) (err error) {
	l := lister{Filter: filter, Reader: reader, line: line, matchesName: map[*schema.Operation]bool{}, printed: map[int64][2]op.Buffer{}}
	for _, operation := range schema.Operations() {
		l.matchesName[operation] = len(l.Names) == 0 || slices.ContainsFunc(l.Names, func(pattern string) bool { return Matches(pattern, operation.Name) })
	}
	l.payloads, err = trace.Payloads(reader.Process)
	if err != nil {
		return err
	}
	line("%8s %12s  %-24s %s", "seq", "seconds", "site", "call")
	return reader.Rows(l.row)
}

func (l *lister) since(moment int64) time.Duration {
	return time.Duration(moment + l.Process.ClockOffset - l.Origin)
}

func (l *lister) passes(event *schema.Event) bool {
	inStory := func(moment Moment) bool { return moment.Seq == event.Seq || moment.Time == event.Start }
	return l.matchesName[event.Operation] && (len(l.Seqs) == 0 || slices.Contains(l.Seqs, event.Seq)) &&
		(len(l.Story) == 0 || slices.ContainsFunc(l.Story, inStory)) &&
		l.since(max(event.Start, event.End)) >= l.From && (l.To == 0 || l.since(event.Start) <= l.To)
}

// row prints an event if it passes the filter. It also prints the event's snapshots of the buffers of calls that were
// printed earlier.
func (l *lister) row(event *schema.Event) error {
	entered, listed := event.Phase&schema.PhaseEntry != 0, false
	list := func(moment int64, text string) {
		l.line("%8d %12.6f  %-24s %s", event.Seq, l.since(moment).Seconds(), l.placeOf(event.Site), text)
		listed = true
	}
	if entered && l.passes(event) {
		list(event.Start, l.describe(event))
		if l.Buffers {
			l.printed[event.Seq] = [2]op.Buffer{l.Layout(event, schema.SideSend), l.Layout(event, schema.SideRecv)}
		}
	}
	_, chosen := l.printed[event.Seq]
	if !entered && event.Result != 0 && l.passes(event) {
		list(event.End, fmt.Sprintf("%s returned error %d", event.Operation.Name, event.Result))
	}
	for i := range event.Snapshots {
		snapshot := &event.Snapshots[i]
		_, wanted := l.printed[snapshot.Owner]
		if snapshot.Side == schema.SideExposed {
			wanted = chosen
		}
		if !wanted || !shown(snapshot) {
			continue
		}
		if !listed && entered {
			list(event.Start, l.describe(event))
		} else if !listed {
			list(event.End, event.Operation.Name+" returned")
		}
		if err := l.printSnapshot(snapshot, event.Seq); err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) placeOf(site int64) schema.CallStack {
	return schema.StackOf(site, func(id int64) schema.Site { return l.Sites[id] })
}

func (l *lister) describe(event *schema.Event) string {
	words := []string{event.Operation.Name}
	add := func(wanted bool, format string, arguments ...any) {
		if wanted {
			words = append(words, fmt.Sprintf(format, arguments...))
		}
	}
	for i, buffer := range []schema.Buffer{event.Send, event.Recv} {
		verb := []string{"send", "recv"}[i]
		add(buffer.Segments == 1, "%s %s", verb, l.Type(buffer.Type).Describe(buffer.Count))
		add(buffer.Segments > 1, "%s %d segments", verb, buffer.Segments)
		memory := l.MemoryName(buffer.Allocation)
		add(memory != "" && memory != "host", "(%s)", memory)
	}
	takes, inHex := event.Operation.Takes, event.Operation.Layer == schema.LayerUCP || event.Operation.Layer == schema.LayerOFI
	add(takes(schema.RolePeer), "peer %s", special(event.Peer))
	add(takes(schema.RoleEndpoint), "endpoint %d", event.Object)
	add(takes(schema.RoleTag) && !inHex, "tag %s", special(event.Tag))
	add(takes(schema.RoleTag) && inHex, "tag %#x", uint64(event.Tag))
	add(takes(schema.RoleSource), "source %s tag %s", special(event.Source), special(event.SourceTag))
	add(takes(schema.RoleSourceTag) && inHex, "tag %#x", uint64(event.SourceTag))
	add(takes(schema.RoleDisplacement) && !inHex, "displacement %d", event.Target.Address)
	add(takes(schema.RoleDisplacement) && inHex, "address %#x", uint64(event.Target.Address))
	if event.Operation.Layer == schema.LayerOFI {
		words = append(words, describeFabricCall(event)...)
	}
	add(event.Operator != schema.OperatorNone, "%s", event.Operator)
	queued := event.Flags&schema.FlagQueued != 0
	add(queued, "queued")
	add(event.Stream != 0, "on stream %d", event.Stream)
	add(event.Parent != 0, "from call %d", event.Parent)
	add(event.Polls > 0, "found nothing (polls: %d)", event.Polls)
	add(event.Result != 0, "error %d", event.Result)
	return strings.Join(words, "  ")
}

// describeFabricCall describes those arguments of a libfabric call that its event stores as lists.
func describeFabricCall(event *schema.Event) (words []string) {
	if event.Operation.Kind == schema.KindAccess && !event.Operation.Takes(schema.RoleDisplacement) {
		words = append(words, fmt.Sprintf("address %#x", uint64(event.Target.Address)))
	}
	if event.List(schema.RoleMemory) != nil {
		memory := cmp.Or(calls.MemoryNames[schema.Memory(event.Arg(schema.RoleMemory))], "unknown")
		words = append(words, fmt.Sprintf("%d bytes (%s)", event.Arg(schema.RoleSize), memory))
	}
	for _, argument := range []struct {
		role schema.Role
		name string
	}{{schema.RoleAddress, "at"}, {schema.RoleLowerBound, "in the allocation at"}, {schema.RoleOffsets, "offset"}, {schema.RoleKey, "key"},
		{schema.RoleDisplacement, "remote address"}, {schema.RoleOptions, "flags"}} {
		if event.List(argument.role) != nil {
			words = append(words, fmt.Sprintf("%s %#x", argument.name, uint64(event.Arg(argument.role))))
		}
	}
	return words
}

var specialNames = map[int64]string{schema.Any: "any", schema.NoPeer: "none", schema.ThisRoot: "root", schema.Stranger: "invalid"}

func special(value int64) string { return cmp.Or(specialNames[value], fmt.Sprint(value)) }
