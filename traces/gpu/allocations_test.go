package gpu_test

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// life is an allocation, with the seqs of its definition and its release.
type life struct {
	start, size, serial, born, died int64
	memory                          schema.Memory
}

// sources returns rank 0, and the allocations that it sent from, in order of first use.
func sources(t *testing.T, folder string) (*schema.Process, []*life) {
	t.Helper()
	trace, err := schema.Open(folder)
	stack.Must(t, err)
	events, err := trace.Events(trace.Processes[0])
	stack.Must(t, err)
	var used []*life
	lives := map[int64]*life{}
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return trace.Processes[0], used
		}
		stack.Must(t, err)
		switch source := lives[event.Send.Allocation]; {
		case event.Operation == schema.DefineAllocation:
			lives[event.Handle] = &life{start: event.Arg(schema.RoleAddress), size: event.Arg(schema.RoleSize),
				serial: event.Arg(schema.RoleSerial), born: event.Seq, memory: schema.Memory(event.Arg(schema.RoleMemory))}
		case event.Operation == schema.Undefine && lives[event.Handle] != nil:
			lives[event.Handle].died = event.Seq
		case source != nil && (source.died != 0 || event.Send.Address < source.start || event.Send.Address >= source.start+source.size):
			t.Fatalf("call %d sends from %#x, which is not in %+v", event.Seq, event.Send.Address, *source)
		case source != nil && !slices.Contains(used, source):
			used = append(used, source)
		}
	}
}

func requireMemory(t *testing.T, trace, kind string) {
	t.Helper()
	want := map[string]schema.Memory{"device": schema.MemoryDevice, "managed": schema.MemoryManaged, "pinned": schema.MemoryPinned}[kind]
	process, used := sources(t, trace)
	if len(used) == 0 || used[0].memory != want {
		t.Errorf("want the first source in %s memory, got %+v", kind, used)
	}
	if len(process.GPUs) != 1 || process.GPUs[0].Name == "" || process.GPUs[0].Driver == "" {
		t.Errorf("want the manifest to name one GPU, got %+v", process.GPUs)
	}
}

// requireAddressComesBack is for a trace that ends with the scenario address_comes_back.
func requireAddressComesBack(t *testing.T, trace string) {
	t.Helper()
	_, used := sources(t, trace)
	if len(used) < 3 {
		t.Fatalf("want three allocations, got %d", len(used))
	}
	used = used[len(used)-3:]
	for i, later := range used[1:] {
		earlier := used[i]
		if later.start != earlier.start || later.size != 2048 || later.serial <= earlier.serial ||
			earlier.died == 0 || earlier.died > later.born || later.died == 0 {
			t.Errorf("want one life after another at one address, got %+v and %+v", *earlier, *later)
		}
	}
}

func requireNotTheLibrary(t *testing.T, report stack.Report) {
	t.Helper()
	if report.Coverage.Operations == 0 || slices.ContainsFunc(report.Findings, func(f stack.Finding) bool { return f.Cause == "library" }) {
		t.Errorf("want no finding against the library\n%s", report)
	}
}
