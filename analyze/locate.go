package analyze

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Locate fills in the Allocation of each finding's Source and Destination, by reading their processes' events again.
func (r *Report) Locate(trace *schema.Trace) error {
	open := map[string][]*Range{}
	for _, finding := range r.Findings {
		for _, end := range []*Range{finding.Source, finding.Destination} {
			if end != nil && end.Allocation != nil && end.Allocation.Memory == "" {
				open[end.Process] = append(open[end.Process], end)
			}
		}
	}
	for _, process := range trace.Processes {
		if ranges := open[process.Name]; len(ranges) > 0 {
			if err := locateIn(trace, process, ranges); err != nil {
				return err
			}
		}
	}
	return nil
}

func locateIn(trace *schema.Trace, process *schema.Process, ranges []*Range) error {
	reader, err := calls.Open(trace, process)
	if err != nil {
		return err
	}
	reader.Allocated = func(a calls.Allocation) {
		ranges = slices.DeleteFunc(ranges, func(r *Range) bool {
			known := r.Allocation
			found := known.Handle == a.Handle || known.Exposed && r.Address == a.Address && known.Size == a.Size
			if found {
				known.Handle = a.Handle
				known.Start = a.Address - r.Address
				known.Size = a.Size
				known.Memory = a.Memory
			}
			return found
		})
	}
	return reader.Rows(func(*schema.Event) error {
		if len(ranges) == 0 {
			return calls.Stop
		}
		return nil
	})
}

// startOf returns the Unix time at which the first of some processes began.
func startOf(processes []*schema.Process) int64 {
	first := slices.MinFunc(processes, func(a, b *schema.Process) int { return cmp.Compare(a.Start+a.ClockOffset, b.Start+b.ClockOffset) })
	return first.Start + first.ClockOffset
}
