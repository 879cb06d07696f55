package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/internal/selftest"
)

// Visit has the arguments of one run of "verbatim doctor". Program and Launcher may each be empty.
type Visit struct {
	Program   string
	Launcher  []string
	Libraries []string
	Output    io.Writer
}

func (v Visit) line(label, format string, arguments ...any) {
	_, _ = fmt.Fprintf(v.Output, "%-10s %s\n", label, safe.Line(fmt.Sprintf(format, arguments...)))
}

func (v Visit) list(label string, items []string) {
	if len(items) == 0 {
		v.line(label, "none found")
	}
	for _, item := range items {
		v.line(label, "%s", item)
	}
}

// Run prints what it finds, and reports whether recording will work.
func (v Visit) Run(ctx context.Context) (healthy bool, err error) {
	var diagnosis *Diagnosis
	if v.Program != "" {
		diagnosis, err = Examine(v.Program)
		if err != nil {
			return false, err
		}
	}
	launchers := Launchers()
	v.list("launcher", launchers)
	objects := SharedObjects(append(launchers, v.Launcher[:min(len(v.Launcher), 1)]...))
	for _, family := range Families {
		v.list(family.Name, family.Among(objects))
	}
	_, _ = fmt.Fprintln(v.Output)
	switch {
	case len(v.Launcher) > 0:
		healthy = v.tryJob(ctx, v.Launcher)
	case diagnosis != nil:
		healthy = true
	case len(launchers) == 0:
		v.line("tiny job", "not run, for lack of a launcher: load an MPI, or name one with: verbatim doctor -- LAUNCHER")
	default:
		for _, launcher := range launchers {
			healthy = v.tryJob(ctx, []string{launcher}) || healthy
		}
		if !healthy {
			v.line("", "a launcher that needs flags takes them so: verbatim doctor -- LAUNCHER FLAGS")
		}
	}
	if diagnosis != nil {
		v.describe(diagnosis)
		healthy = healthy && diagnosis.Obstacle == ""
	}
	return healthy, nil
}

func (v Visit) describe(d *Diagnosis) {
	switch {
	case d.Obstacle != "":
		v.line("program", "%s cannot be recorded: %s", v.Program, d.Obstacle)
	case d.Script:
		v.line("program", "%s is a script: the programs that it starts are what is recorded, so ask about those", v.Program)
	case len(d.Layers) > 0:
		v.line("program", "%s can be recorded: it uses %s", v.Program, strings.Join(d.Layers, ", "))
	default:
		v.line("program", "%s links to no MPI, UCX, SHMEM or NCCL; one that is loaded as it runs, as by Python, can be recorded", v.Program)
	}
	for _, library := range d.Libraries {
		v.line("", "it loads %s", library)
	}
	for _, note := range d.Notes {
		v.line("", "%s", note)
	}
}

// tryJob records and checks a job of two ranks, prints the outcome, and reports whether it worked.
func (v Visit) tryJob(ctx context.Context, launcher []string) bool {
	outcome, err := v.recordAndCheck(ctx, launcher)
	if err != nil {
		outcome = err.Error()
	}
	v.line("tiny job", "%s: %s", launcher[0], outcome)
	return err == nil
}

func (v Visit) recordAndCheck(ctx context.Context, launcher []string) (string, error) {
	// The current folder is likelier than a temporary one to be shared between nodes.
	dir, err := os.MkdirTemp(".", "doctor-*.trace")
	if err != nil {
		dir, err = os.MkdirTemp("", "doctor-*.trace")
		if err != nil {
			return "", err
		}
	}
	defer func() { _ = os.RemoveAll(dir) }()
	sweep := selftest.Sweep{Launcher: launcher, Ranks: 2, Libraries: v.Libraries, Dir: dir, Timeout: time.Minute}
	features, err := sweep.Launch(ctx, selftest.Probe, "host")
	if err != nil {
		return "", err
	}
	trace, release, err := capture.Open(dir)
	if err != nil {
		return "", err
	}
	defer release()
	report, err := analyze.Check(trace)
	switch {
	case err != nil:
		return "", err
	case report.Failed():
		return "", errors.New("it was recorded, and the check found that " + report.Findings[slices.IndexFunc(report.Findings, analyze.Finding.IsError)].Message)
	}
	return fmt.Sprintf("recorded 2 ranks, checked %d of %d operations, no findings; selftest would cover %s",
		report.Coverage.Checked, report.Coverage.Operations, strings.Join(append([]string{"mpi"}, features...), ", ")), report.Inconclusive()
}
