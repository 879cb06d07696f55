package analyze

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/schema"
)

// CheckWith is Check with the engine's settings.
func (c Checker) CheckWith(trace *schema.Trace, options engine.Options) (*Report, error) {
	return c.check(trace, options)
}

// BeginWith is Begin with the engine's settings.
func BeginWith(processes []*schema.Process, options engine.Options) Ongoing {
	return Ongoing{engine.New(nil, processes, options)}
}

// ReportOf returns the report of one job.
func ReportOf(result *engine.Result) (*Report, error) { return reportOf([]*engine.Result{result}) }
