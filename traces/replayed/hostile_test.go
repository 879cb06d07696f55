package replayed_test

import (
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// forgery changes a trace, which then has right checksums again.
type forgery struct {
	event    func(rank int64, event *schema.Event)
	manifest func(*schema.Process, []schema.Site)
}

func (f forgery) of(t *testing.T, original stack.Trace) stack.Trace {
	t.Helper()
	trace, err := schema.Open(string(original))
	stack.Must(t, err)
	forged := stack.NewTrace(t)
	for _, process := range trace.Processes {
		events, eventsErr := trace.Events(process)
		payloads, payloadsErr := trace.Payloads(process)
		sites, sitesErr := trace.Sites(process)
		writer, writerErr := schema.Create(string(forged), process.Name)
		stack.Must(t, errors.Join(eventsErr, payloadsErr, sitesErr, writerErr))
		bytes, err := payloads.Bytes(0, process.Rows.PayloadBytes)
		stack.Must(t, err)
		_, err = writer.WritePayload(bytes)
		stack.Must(t, err)
		for event, err := events.Next(); !errors.Is(err, io.EOF); event, err = events.Next() {
			stack.Must(t, err)
			event.Args = slices.Clone(event.Args)
			if f.event != nil {
				f.event(process.Rank, event)
			}
			stack.Must(t, writer.Write(event))
		}
		list := slices.Collect(maps.Values(sites))
		if f.manifest != nil {
			f.manifest(process, list)
		}
		stack.Must(t, writer.Close(*process, list))
	}
	return forged
}

func in(call string, change func(rank int64, event *schema.Event)) forgery {
	return forgery{event: func(rank int64, event *schema.Event) {
		event.Snapshots = nil // which would give the forgery away before a replay is planned
		if event.Operation.Name == call && event.Phase&schema.PhaseEntry != 0 {
			change(rank, event)
		}
	}}
}

func realBug(on stack.Stack, name string) stack.Job {
	return stack.Job{Stack: on, Source: "real-bugs/" + name + ".c"}
}

// Each of these would have the library read or write memory that the replay does not own.
func TestForgedCallsAreRefused(t *testing.T) {
	traces := map[string]stack.Trace{}
	for _, c := range []struct {
		name, program, reason string
		forgery
	}{
		{"past the window", "acc_origin_offset", "MPI_Accumulate: it reaches outside", in("MPI_Accumulate", func(_ int64, e *schema.Event) { e.Target.Address = 1021 })},
		{"before the window", "acc_origin_offset", "MPI_Accumulate: it reaches outside", in("MPI_Accumulate", func(_ int64, e *schema.Event) { e.Target.Address = -1 })},
		{"displacement that wraps", "acc_origin_offset", "MPI_Accumulate", in("MPI_Accumulate", func(_ int64, e *schema.Event) { e.Target.Address = 1 << 62 })},
		{"window smaller than it claims", "acc_origin_offset", "reaches outside", in("MPI_Win_allocate", func(_ int64, e *schema.Event) { e.List(schema.RoleSize)[0] = 8 })},
		{"target larger than the origin", "acc_origin_offset", "differ in size", in("MPI_Accumulate", func(_ int64, e *schema.Event) { e.Target.Count = 64 })},
		{"constructor larger than its type", "acc_origin_offset", "differ in size",
			in("MPI_Type_create_indexed_block", func(_ int64, e *schema.Event) { e.List(schema.RoleBlockLength)[0] = 1 << 20 })},
		{"extent smaller than it is", "acc_origin_offset", "a datatype has size 16 and extent 16 here",
			in("verbatim.type", func(_ int64, e *schema.Event) { e.List(schema.RoleExtent)[0] = 4 })},
		{"element smaller than it is", "ulong_max", "a datatype has size 8", in("verbatim.element", func(_ int64, e *schema.Event) {
			e.List(schema.RoleSize)[0], e.List(schema.RoleExtent)[0] = 1, 1
		})},
		{"ranks that disagree", "ulong_max", "MPI_Allreduce: its ranks disagree", in("MPI_Allreduce", func(rank int64, e *schema.Event) { e.Send.Count += 1000 * rank })},
		{"more bytes than a machine has", "ulong_max", "impossible", in("MPI_Allreduce", func(_ int64, e *schema.Event) { e.Send.Count = 1 << 45 })},
		{"more neighbours than it claims", "halo_periodic_swap", "MPI_Cart_create: its topology is malformed", in("MPI_Cart_create", func(_ int64, e *schema.Event) {
			e.Args = nil
			e.SetList(schema.RoleSubsizes, 2, 1, 1)
			e.SetList(schema.RolePeriods, 1, 1, 1)
		})},
	} {
		t.Run(c.name, func(t *testing.T) {
			job := realBug(stack.MPICH4, c.program)
			if traces[c.program] == "" {
				_, recorded := job.Record(t)
				traces[c.program] = stack.Trace(filepath.Join(filepath.Dir(job.Stack.Build(t, job.Source)), c.program+".trace"))
				stack.Must(t, os.CopyFS(string(traces[c.program]), os.DirFS(string(recorded))))
			}
			if result := replay(t, job, c.of(t, traces[c.program])).RequireStatus(t, 2); !strings.Contains(result.Stderr, c.reason) {
				t.Errorf("want it refused with %q\n%s", c.reason, result)
			}
		})
	}
}

func TestTextFromATraceStaysText(t *testing.T) {
	job, marker := realBug(stack.MPICH5, "win_allocate_shift").With("put-shift"), filepath.Join(t.TempDir(), "ran")
	attack := "x*/ int injected; /*\\\n??/\n#error injected\n`touch " + marker + "`$(touch " + marker + ");touch " + marker + " '\x1b[2J</a>"
	forged := forgery{manifest: func(process *schema.Process, sites []schema.Site) {
		process.Launch, process.Command, process.Host, process.Kernel = "touch "+marker, []string{"touch", marker}, attack, attack
		process.Libraries["MPI"], process.Libraries["UCX"] = attack, attack
		process.Settings = map[string]string{"UCX_TLS": attack, attack: "x", "LD_PRELOAD": marker, "OMPI_MCA_plm_rsh_agent": "touch"}
		process.Modules = []schema.Module{{Path: marker + "/libmpi.so.12", BuildID: attack}}
		for i := range sites {
			sites[i].File, sites[i].Function = attack, attack
		}
	}}.of(t, recordWrong(t, job))

	result := replay(t, job, forged).RequireStatus(t, 1)
	made, shrunk := shrink(t, nil, forged)
	heading, code, _ := strings.Cut(made.text, "*/")
	if strings.Contains(code, "injected") || strings.Contains(code, "touch") || strings.Contains(heading, "\\") || strings.Contains(heading, "??") {
		t.Errorf("the trace's text is in the code\n%s", made.text)
	}
	for _, command := range strings.Split(heading, "\n")[3:5] {
		if strings.Contains(command, "touch") || strings.Contains(command, marker) {
			t.Errorf("the trace's text is in a command: %s", command)
		}
	}
	made.requireFails(t, job)
	for line := range strings.Lines(bundle(t, nil, forged, "--paths")["report.md"]) {
		if strings.Contains(line, "injected") && !strings.HasPrefix(line, "    ") {
			t.Errorf("the trace's text is markup in the report: %s", line)
		}
	}
	if _, err := os.Stat(marker); err == nil || strings.Contains(result.Stdout+result.Stderr+shrunk.Stdout+shrunk.Stderr, "\x1b") {
		t.Errorf("the trace ran a command, or reached the terminal\n%s\n%s", result, shrunk)
	}
}

// scrambled changes a few numbers of a trace to those that bounds are most often wrong about.
func scrambled(random *rand.Rand, oneIn int) forgery {
	values := []int64{0, 1, 2, 3, -1, -2, -3, -4, 7, 4096, 1 << 20, 1<<31 - 1, 1 << 31, -1 << 31, 1 << 57, 1<<63 - 1, -1 << 63}
	return forgery{event: func(_ int64, e *schema.Event) {
		fields := []*int64{&e.Object, &e.Peer, &e.Source, &e.Handle, (*int64)(&e.Flags), &e.Send.Address, &e.Send.Count, &e.Send.Type,
			&e.Recv.Address, &e.Recv.Count, &e.Recv.Type, &e.Target.Address, &e.Target.Count, &e.Target.Type}
		for at := 0; at < len(e.Args); at += 2 + int(e.Args[at+1]) {
			for i := range int(e.Args[at+1]) {
				fields = append(fields, &e.Args[at+2+i])
			}
		}
		if field := fields[random.IntN(len(fields))]; random.IntN(oneIn) == 0 {
			*field = []int64{values[random.IntN(len(values))], *field + 1, *field - 1}[random.IntN(3)]
		}
	}}
}

// The launcher here starts nothing, so this is about what verbatim itself does with such a trace.
func TestSlowCIScrambledTracesGetAnAnswer(t *testing.T) {
	rounds := 2
	if stack.Long {
		rounds = 20
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, job := range []stack.Job{program(stack.MPICH4, "datatypes"), program(stack.MPICH4, "neighbours"), realBug(stack.MPICH4, "rget_early_completion"),
		realBug(stack.UCX, "ucp_fetch_bitwise"), realBug(stack.OpenSHMEM4, "shmem_fetch_bitwise"), realBug(stack.OpenSHMEM4, "shmem_unsigned_test")} {
		_, trace := job.Record(t)
		for round := range rounds {
			forged := string(scrambled(random, 2<<(round%5)).of(t, trace))
			for _, arguments := range [][]string{{"replay", forged, "--", "true"}, {"bundle", forged}} {
				if result := stack.Verbatim(arguments...).Run(t); result.Status < 0 || strings.Contains(result.Stderr, "goroutine ") {
					t.Fatalf("round %d of %s\n%s", round, job.Source, result)
				}
			}
		}
	}
}

// What an earlier search left in a trace's folder comes from the stranger too.
func TestAForgedResultOfShrinkIsIgnored(t *testing.T) {
	faulty, _ := buried(t, "odd-size", 2, 0)
	trace := recordWrong(t, faulty)
	folder := filepath.Join(string(trace), "shrunk", "finding-1")
	stack.Must(t, os.MkdirAll(folder, 0o700))
	for _, subset := range []string{`"Roots": [99999], "Ranks": [0, 1]`, `"Roots": [0], "Ranks": [-1]`, `"Roots": [0], "Ranks": [0, 1], "Variables": ["LD_PRELOAD=x"]`,
		`"Roots": [0], "Ranks": [0, 1]`} {
		stack.Write(t, filepath.Join(folder, "subset.json"), `{"Subset": {`+subset+`}, "Executed": {"Failed": 6, "Runs": 6}}`)
		if file := bundle(t, nil, trace)["repro.c"]; !strings.Contains(file, "It was not run") || strings.Contains(file, "LD_PRELOAD") {
			t.Errorf("with %s the bundle has\n%s", subset, file)
		}
	}
}
