package stack

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Job is one launch of a program.
type Job struct {
	Stack   Stack
	Ranks   int      // 2 by default
	Source  string   // the program, under traces/; without it, Command is run
	Flags   []string // for the compiler
	Command []string
	Args    string // separated by spaces
	Fault   string // of the faulty layer
	Data    string // the level to record at; verbatim's default if empty
	Layers  string // to record; verbatim's default if empty
	Env     []string
	Dir     string
}

// With returns the job with a fault of the faulty layer, and that fault's parameters.
func (j Job) With(fault string, parameters ...string) Job {
	j.Fault = fault
	j.Env = slices.Concat(j.Env, parameters)
	return j
}

// Launch is the job's command without the recorder. A wrapper goes in front of each rank's program.
func (j Job) Launch(t testing.TB, wrapper ...string) Command {
	t.Helper()
	program := j.Command
	if j.Source != "" {
		program = []string{j.Stack.Build(t, j.Source, j.Flags...)}
	}
	count := strconv.Itoa(cmp.Or(j.Ranks, 2))
	ranks, env := []string{"-n", count}, slices.Concat(j.Stack.env, j.Env)
	if j.Stack.libDir != "" && !Long {
		// The newer UCX spins for half a second in each process while it hooks the C library.
		env = slices.Insert(env, 0, "UCX_MEM_EVENTS=no")
	}
	if j.Stack.launcher == nil {
		ranks, env = nil, append(env, "RANKS="+count)
	}
	if j.Fault != "" {
		// Only the ranks get the layer: it links to MPI, which takes a launcher up to half a second to load.
		env = append(env, "FAULTY="+j.Fault)
		inject := []string{"sh", "-c", `LD_PRELOAD="$LD_PRELOAD $0" exec "$@"`, j.Stack.faultyLayer(t, j.Fault)}
		program = slices.Concat(inject, program)
	}
	args := slices.Concat(j.Stack.launcher, ranks, wrapper, program, strings.Fields(j.Args))
	return Command{Args: args, Env: env, Dir: j.Dir}
}

// Recorder is the job's command under verbatim record.
func (j Job) Recorder(t testing.TB, trace Trace) Command {
	t.Helper()
	record := Verbatim("record", "-o", string(trace)).Args
	if j.Data != "" {
		record = append(record, "--data", j.Data)
	}
	if j.Layers != "" {
		record = append(record, "--layers", j.Layers)
	}
	command := j.Launch(t)
	command.Args = slices.Concat(record, []string{"--"}, command.Args)
	return command
}

// Record records the job into a new trace.
func (j Job) Record(t testing.TB) (Result, Trace) {
	t.Helper()
	trace := NewTrace(t)
	return j.Recorder(t, trace).Run(t), trace
}

// RecordRight records a self-checking program and requires that it sees nothing wrong.
func (j Job) RecordRight(t testing.TB) Trace {
	t.Helper()
	result, trace := j.Record(t)
	result.RequireRight(t)
	return trace
}

// RecordWrong records a self-checking program that must see something wrong. A fault that is a race can miss in one run,
// which leaves nothing to judge.
func (j Job) RecordWrong(t testing.TB) Trace {
	t.Helper()
	const mostRuns = 6
	result, trace := j.Record(t)
	for runs := 1; len(result.Wrong()) == 0 && runs < mostRuns; runs++ {
		result, trace = j.Record(t)
	}
	result.RequireWrong(t)
	return trace
}

// RequireClean requires that neither the program nor check sees anything wrong.
func (j Job) RequireClean(t testing.TB) Report {
	t.Helper()
	return j.CheckRight(t).RequireClean(t)
}

// CheckRight is the report on a program that sees nothing wrong.
func (j Job) CheckRight(t testing.TB) Report {
	t.Helper()
	return j.RecordRight(t).Check(t)
}

// RequireCaught requires that the program sees something wrong, and that check reports it.
func (j Job) RequireCaught(t testing.TB, want Want) Finding {
	t.Helper()
	return j.RecordWrong(t).Check(t).Require(t, want)
}
