package splice

import (
	"cmp"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Write writes to dir the slice of a job whose start was discarded.
func Write(dir string, trace *schema.Trace, job []*schema.Process) error {
	surveys, outlines, groups := make([]*Survey, len(job)), make([]*Outline, len(job)), &op.Job{}
	err := inParallel(len(job), func(i int) (err error) {
		surveys[i], err = surveyOf(trace, job[i], groups)
		if err == nil {
			outlines[i] = surveys[i].Outline(false)
		}
		return err
	})
	if err != nil {
		return err
	}
	plan := NewPlan(outlines, surveys, false)
	return inParallel(len(job), func(i int) error { return writeSlice(dir, trace, job[i], plan, surveys[i]) })
}

// surveyOf surveys a process of a trace. Its encoded history is at the end of its payloads.
func surveyOf(trace *schema.Trace, process *schema.Process, groups *op.Job) (*Survey, error) {
	payloads, err := trace.Payloads(process)
	if err != nil {
		return nil, err
	}
	past, err := payloads.Bytes(process.Rows.PayloadBytes-process.Omissions.SummaryBytes, process.Omissions.SummaryBytes)
	if err != nil {
		return nil, err
	}
	s, err := NewSurvey(process, past, groups)
	if err != nil {
		return nil, err
	}
	return s, lower.ReadEvents(trace, process, s.Take)
}

// files is the Output of a slice that is written as a trace.
type files struct {
	*schema.Writer
	*schema.Payloads
}

func (f files) CopyPayload(start, length int64) (int64, error) {
	data, err := f.Bytes(start, length)
	if err != nil {
		return 0, err
	}
	return f.WritePayload(data)
}

func writeSlice(dir string, trace *schema.Trace, process *schema.Process, plan *Plan, survey *Survey) error {
	sites, err := trace.Sites(process)
	if err != nil {
		return err
	}
	input, err := trace.Payloads(process)
	if err != nil {
		return err
	}
	output, err := schema.Create(dir, process.Name)
	if err != nil {
		return err
	}
	defer output.Abandon()
	output.SetJobSize(process.Size)
	slicer, err := NewSlicer(plan, survey, files{output, input})
	if err != nil {
		return err
	}
	if err := lower.ReadEvents(trace, process, slicer.Take); err != nil {
		return err
	}
	manifest := *process
	manifest.UCP, manifest.FabricEndpoints = nil, nil
	manifest.Omissions.SummaryBytes, manifest.Omissions.Operations = 0, slicer.Omitted()
	byID := func(a, b schema.Site) int { return cmp.Compare(a.ID, b.ID) }
	return output.Close(manifest, slices.SortedFunc(maps.Values(sites), byID))
}

func inParallel(count int, work func(int) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range count {
		group.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = bug.FromPanic(cause)
				}
			}()
			return work(i)
		})
	}
	return group.Wait()
}
