package analyze

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/analyze/internal/listing"
	"github.com/verbatim-hpc/verbatim/analyze/internal/software"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ShowOptions chooses the calls that Show prints. A call must pass every filter that is set.
type ShowOptions struct {
	Ranks []int64
	Calls []string // names, which may have wildcards
	Seqs  []int64
	// From and To count from the job's start.
	From, To time.Duration
	// Finding limits the output to the calls that a finding involves.
	Finding *Finding

	// Buffers adds what was recorded of the calls' buffers. Elements limits how many elements of each are printed,
	// unless it is 0. As names the type to print them as, unless it is empty.
	Buffers  bool
	Elements int
	As       string
}

// Show prints a trace's jobs, their libraries and settings, and a line for each call.
func Show(output io.Writer, trace *schema.Trace, options ShowOptions) error {
	filter := listing.Filter{Names: options.Calls, Seqs: options.Seqs, From: options.From, To: options.To, Buffers: options.Buffers, Elements: options.Elements}
	if err := errors.Join(filter.ReadAs(options.As), options.validate(trace)); err != nil {
		return err
	}
	// Opening every table first keeps a damaged trace from being half printed.
	readers := map[*schema.Process]*calls.Reader{}
	for _, process := range trace.Processes {
		if options.wants(process) {
			var err error
			readers[process], err = calls.Open(trace, process)
			if err != nil {
				return err
			}
		}
	}
	p := printer{bufio.NewWriter(output)}
	if options.Finding != nil {
		options.Finding.print(p)
	}
	for _, job := range Jobs(trace.Processes) {
		if options.Finding == nil && !options.Buffers {
			showJob(p, job)
		}
		filter.Origin = startOf(job)
		for _, process := range job {
			if readers[process] == nil {
				continue
			}
			filter.Story = options.Finding.momentsOf(process)
			p.line("%s on %s, pid %d: %s", calls.Name(process), process.Host, process.PID, cmp.Or(process.Ending, "stopped"))
			if err := listing.Print(trace, readers[process], filter, p.line); err != nil {
				return errors.Join(p.Flush(), err)
			}
			p.line("")
			delete(readers, process)
		}
	}
	return p.Flush()
}

func (o ShowOptions) validate(trace *schema.Trace) error {
	for _, rank := range o.Ranks {
		if !slices.ContainsFunc(trace.Processes, func(process *schema.Process) bool { return process.Rank == rank }) {
			return fmt.Errorf("%s has no rank %d", trace.Dir, rank)
		}
	}
	for _, pattern := range o.Calls {
		if !slices.ContainsFunc(schema.Operations(), func(operation *schema.Operation) bool { return listing.Matches(pattern, operation.Name) }) {
			return fmt.Errorf("no call that verbatim records is called %s", pattern)
		}
	}
	if o.To != 0 && o.To < o.From {
		return fmt.Errorf("the time range ends at %s, before it starts at %s", o.To, o.From)
	}
	return nil
}

func (o ShowOptions) wants(process *schema.Process) bool {
	return (len(o.Ranks) == 0 || slices.Contains(o.Ranks, process.Rank)) && (o.Finding == nil || len(o.Finding.momentsOf(process)) > 0)
}

// momentsOf returns the calls of one process that the finding involves. A nil finding has none.
func (f *Finding) momentsOf(process *schema.Process) (moments []listing.Moment) {
	if f == nil {
		return nil
	}
	steps := slices.Clip(f.Steps)
	if f.Promise != nil {
		steps = append(steps, *f.Promise)
	}
	for _, step := range steps {
		if step.Process == process.Name {
			moments = append(moments, listing.Moment{Seq: step.Seq, Time: step.Time - process.ClockOffset})
		}
	}
	return moments
}

func showJob(p printer, job []*schema.Process) {
	first := job[0]
	p.line("job       %s", cmp.Or(first.Launch, strings.Join(first.Command, " ")))
	p.line("started   %s", time.Unix(0, startOf(job)).UTC().Format(time.RFC3339))
	p.line("ranks     %d of %d recorded, at data level %s", len(job), max(first.Size, int64(len(job))), first.Level)
	p.line("stack     %s", stackOf(first))
	for _, text := range sizingOf(job) {
		p.line("sizing    %s", text)
	}
	for _, fact := range software.Describe(job) {
		for _, text := range fact.Texts() {
			if fact.Kind == software.Setting {
				p.line("%-9s %s=%s", fact.Kind, fact.Name, text)
			} else {
				p.line("%-9s %s: %s", fact.Kind, fact.Name, text)
			}
		}
	}
	p.line("")
}
