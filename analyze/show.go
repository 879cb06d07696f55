package analyze

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ShowOptions chooses the calls that Show prints. An empty list allows all.
type ShowOptions struct {
	Ranks []int64
	Calls []string
}

// Show prints a trace's jobs, their libraries and settings, and a line for each call.
func Show(output io.Writer, trace *schema.Trace, options ShowOptions) error {
	// Opening every table first keeps a damaged trace from being half printed.
	readers := map[*schema.Process]*schema.Reader{}
	sites := map[*schema.Process]map[int64]schema.Site{}
	for _, process := range trace.Processes {
		var err error
		if readers[process], err = trace.Events(process); err != nil {
			return err
		}
		if sites[process], err = trace.Sites(process); err != nil {
			return err
		}
	}
	p := printer{bufio.NewWriter(output)}
	for _, job := range jobsOf(trace.Processes) {
		showJob(p, job)
		for _, process := range job {
			if len(options.Ranks) > 0 && !slices.Contains(options.Ranks, process.Rank) {
				continue
			}
			p.line("")
			p.line("rank %d on %s, pid %d: %s", process.Rank, process.Host, process.PID, cmp.Or(process.Ending, "stopped"))
			if err := showCalls(p, process, readers[process], sites[process], options.Calls); err != nil {
				return errors.Join(p.Flush(), err)
			}
			delete(readers, process)
		}
	}
	return p.Flush()
}

var communicationModule = regexp.MustCompile(`^lib(.*mpi|uc[pstm]\b|fabric|.*shmem|.*_gtl)`)

func showJob(p printer, job []*schema.Process) {
	first := job[0]
	p.line("job       %s", cmp.Or(first.Launch, strings.Join(first.Command, " ")))
	p.line("started   %s", time.Unix(0, first.Start+first.ClockOffset).UTC().Format(time.RFC3339))
	p.line("ranks     %d of %d recorded, at data level %s", len(job), first.Size, first.Level)
	p.line("kernel    %s", first.Kernel)
	p.line("stack     %s", stackOf(first))
	for _, module := range first.Modules {
		if communicationModule.MatchString(filepath.Base(module.Path)) {
			p.line("library   %s %s", module.Path, module.BuildID)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(first.Settings)) {
		p.line("setting   %s=%s", name, first.Settings[name])
	}
}

func showCalls(p printer, process *schema.Process, events *schema.Reader, sites map[int64]schema.Site, calls []string) error {
	types := map[int64]*datatype.Type{}
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch operation := event.Operation; {
		case operation == schema.DefineElement || operation == schema.DefineType:
			if types[event.Handle], err = datatype.Define(event, types); err != nil {
				return err
			}
		case operation == schema.Undefine:
			delete(types, event.Handle)
		case operation.Kind == schema.KindDefinition || len(calls) > 0 && !slices.Contains(calls, operation.Name):
		case event.Phase&schema.PhaseEntry != 0:
			p.line("%12.6f  %-24s %s", time.Duration(event.Start-process.Start).Seconds(), sites[event.Site], describeCall(event, types))
		}
	}
}

func describeCall(event *schema.Event, types map[int64]*datatype.Type) string {
	words := []string{event.Operation.Name}
	add := func(wanted bool, format string, arguments ...any) {
		if wanted {
			words = append(words, fmt.Sprintf(format, arguments...))
		}
	}
	for i, buffer := range []schema.Buffer{event.Send, event.Recv} {
		verb := []string{"send", "recv"}[i]
		add(buffer.Segments == 1, "%s %s", verb, types[buffer.Type].Describe(buffer.Count))
		add(buffer.Segments > 1, "%s %d segments", verb, buffer.Segments)
	}
	takes := event.Operation.Takes
	add(takes(schema.RolePeer), "peer %s", special(event.Peer))
	add(takes(schema.RoleTag), "tag %s", special(event.Tag))
	add(takes(schema.RoleSource), "source %s tag %s", special(event.Source), special(event.SourceTag))
	add(takes(schema.RoleDisplacement), "displacement %d", event.Target.Address)
	add(takes(schema.RoleOp), "%s", event.Operator)
	add(event.Polls > 0, "%s found nothing", plural(event.Polls, "poll"))
	add(event.Result != 0, "error %d", event.Result)
	return strings.Join(words, "  ")
}

func special(value int64) string {
	names := map[int64]string{schema.Any: "any", schema.NoPeer: "none", schema.ThisRoot: "root", schema.Stranger: "invalid"}
	return cmp.Or(names[value], fmt.Sprint(value))
}
