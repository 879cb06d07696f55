package traces_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

var shownCall = regexp.MustCompile(`(?m)^ +\d+ +([\d.]+) +\S+ +(MPI_\w+)`)

// shown returns the times and the names of the calls that show prints.
func shown(t *testing.T, arguments ...string) (times, names []string) {
	t.Helper()
	result := stack.Verbatim(append([]string{"show"}, arguments...)...).Run(t).RequireStatus(t, 0)
	for _, match := range shownCall.FindAllStringSubmatch(result.Stdout, -1) {
		times, names = append(times, match[1]), append(names, match[2])
	}
	return times, names
}

func TestShowFilters(t *testing.T) {
	t.Parallel()
	trace := traceOf(t, relay("FAULTY_RANK=1").With("flip-bit"))
	requireNames := func(want string, arguments ...string) {
		t.Helper()
		if _, names := shown(t, append(arguments, trace)...); strings.Join(names, " ") != want {
			t.Errorf("show %v printed %v, want %s", arguments, names, want)
		}
	}
	requireNames("MPI_Send MPI_Send MPI_Send MPI_Ssend", "--rank", "2", "--call", "mpi_*send")
	requireNames("MPI_Recv MPI_Send", "--finding", "1")
	requireNames("MPI_Init MPI_Init MPI_Init", "--seq", "1")
	requireNames("", "--from", "1h")
	times, _ := shown(t, trace, "--rank", "0", "--call", "MPI_Finalize")
	if _, names := shown(t, trace, "--rank", "0", "--from", times[0]+"s", "--to", "1h"); !slices.Contains(names, "MPI_Finalize") || slices.Contains(names, "MPI_Recv") {
		t.Errorf("from the start of MPI_Finalize, show printed %v", names)
	}

	buffers := []string{"show", trace, "--rank", "2", "--call", "MPI_Send"}
	stack.Verbatim(append(buffers, "--buffers")...).Run(t).RequireOutput(t, "source, as given: 64 bytes", "[0] 0.5 1.5 2.5 3.5 4.5 5.5 6.5 7.5\n")
	stack.Verbatim(append(buffers, "--as", "uint16_t", "--elements", "4")...).Run(t).RequireOutput(t, "[0] 0 0 0 16352 ...\n")
	for _, wrong := range [][]string{{"--rank", "3"}, {"--call", "MPI_Snd"}, {"--finding", "9"}, {"--as", "quad"}, {"--from", "2s", "--to", "1s"}} {
		stack.Verbatim(append([]string{"show", trace}, wrong...)...).Run(t).RequireStatus(t, 2)
	}
}

func TestKnownFindingsCanBeIgnored(t *testing.T) {
	t.Parallel()
	trace := traceOf(t, relay("FAULTY_RANK=1").With("flip-bit"))
	receive := stack.Site(t, relaySource, "MPI_Recv(")
	for patterns, status := range map[string]int{
		"wrong-data wrong-result": 0, "relay.c": 0, "main": 0, "rel*": 0, "wrong-result " + receive: 0, "wrong-result wrong-data@" + receive: 0,
		"wrong-data": 1, receive: 1, "wrong-result race@" + receive: 1, "other.c": 1,
	} {
		check := stack.Verbatim("check", trace)
		for pattern := range strings.FieldsSeq(patterns) {
			check.Args = append(check.Args, "--ignore", pattern)
		}
		if result := check.Run(t).RequireStatus(t, status); status == 0 {
			result.RequireOutput(t, "ignored: wrong-data at "+receive, "No findings")
		} else if patterns == "other.c" && !strings.Contains(result.Stderr, "other.c matches no finding") {
			t.Errorf("want a warning\n%s", result)
		}
	}
}

// onHosts makes each rank believe that it runs on a host of that name.
func onHosts(t *testing.T, job stack.Job, hosts ...string) stack.Job {
	for rank, host := range hosts {
		job.Env = append(job.Env, "HOST_OF_"+string(rune('0'+rank))+"="+host)
	}
	return withEnv(job, "LD_PRELOAD="+stack.UCX.Library(t, "programs/hosts"))
}

func TestOneSickHostIsPointedOut(t *testing.T) {
	t.Parallel()
	const hint = "involve node-b, one of 3 hosts"
	sick := traceOf(t, onHosts(t, relay("FAULTY_RANK=1").With("flip-bit"), "node-a", "node-b", "node-c"))
	stack.Verbatim("check", sick).Run(t).RequireOutput(t, hint)
	stack.Verbatim("check", sick, "--format", "html", "--paths").Run(t).RequireOutput(t, hint)
	stack.Verbatim("check", sick, "--format", "html").Run(t).RequireOutput(t, "involve node-1, one of 3 hosts")
	for _, job := range []stack.Job{onHosts(t, relay().With("flip-bit"), "node-a", "node-b", "node-c"), relay("FAULTY_RANK=1").With("flip-bit")} {
		if result := stack.Verbatim("check", traceOf(t, job)).Run(t).RequireStatus(t, 1); strings.Contains(result.Stdout, "hint") {
			t.Errorf("want no hint\n%s", result)
		}
	}
}

func TestEveryHelpHasAnExample(t *testing.T) {
	t.Parallel()
	_, listing, _ := strings.Cut(stack.Verbatim("--help").Run(t).Stdout, "Available Commands:\n")
	listing, _, _ = strings.Cut(listing, "\n\n")
	if !strings.Contains(listing, "check") {
		t.Fatalf("want a list of commands, got %q", listing)
	}
	for line := range strings.Lines(listing) {
		name := strings.Fields(line)[0]
		stack.Verbatim(name, "--help").Run(t).RequireStatus(t, 0).RequireOutput(t, "Examples:\n")
	}
	stack.Verbatim("--version").Run(t).RequireStatus(t, 0).RequireOutput(t, "verbatim version ", "trace format")
	stack.Verbatim("__complete", "export", "--format", "").Run(t).RequireOutput(t, "pprof\nperfetto\narrow\n")
	script := stack.Verbatim("completion", "bash").Run(t).Stdout + "\ncomplete -p verbatim"
	stack.Command{Args: []string{"bash", "-c", script}}.Run(t).RequireStatus(t, 0)
}
