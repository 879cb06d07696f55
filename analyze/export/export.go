// Package export presents a trace to other tools: pprof, Perfetto, and whatever reads Arrow.
package export

import (
	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// eachCall visits every call, process by process.
func eachCall(trace *schema.Trace, visit func(*calls.Reader, *calls.Call) error) error {
	for _, process := range trace.Processes {
		reader, err := calls.Open(trace, process)
		if err == nil {
			err = reader.Calls(func(call *calls.Call) error { return visit(reader, call) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type callKey struct {
	process string
	seq     int64
}

// findingsByCall indexes a report's findings by the call at which each first occurred.
func findingsByCall(report *analyze.Report) map[callKey][]analyze.Finding {
	findings := map[callKey][]analyze.Finding{}
	for _, finding := range report.Findings {
		key := callKey{finding.Process, finding.Seq}
		findings[key] = append(findings[key], finding)
	}
	return findings
}
