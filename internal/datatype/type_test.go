package datatype

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

func basic(t *testing.T, name string, size, extent int64) *Type {
	t.Helper()
	index := slices.IndexFunc(schema.Elements(), func(e schema.Element) bool { return e.Name == name })
	element, err := NewElement(int64(index), size, extent)
	if err != nil {
		t.Fatal(err)
	}
	return element
}

func derived(t *testing.T, extent int64, pieces ...Piece) *Type {
	t.Helper()
	made, err := New(pieces, extent)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestRunsFollowThePackedOrder(t *testing.T) {
	integer := basic(t, "MPI_INT", 4, 4)
	for name, c := range map[string]struct {
		layout *Type
		want   []Run
	}{
		"adjacent blocks merge": {derived(t, 16, Piece{0, 2, 8, 2, integer}), []Run{{100, 32, 0, false}}},
		"negative stride":       {derived(t, 12, Piece{0, 2, -8, 1, integer}), []Run{{100, 4, 0, false}, {92, 4, 4, false}, {112, 4, 8, false}, {104, 4, 12, false}}},
		"pair with a hole":      {basic(t, "MPI_SHORT_INT", 6, 8), []Run{{100, 2, 0, false}, {104, 6, 2, false}, {112, 4, 8, false}}},
	} {
		if runs, complete := c.layout.Runs(100, 2, 16); !complete || !slices.Equal(runs, c.want) {
			t.Errorf("%s: got %v, want %v", name, runs, c.want)
		}
	}
}

func TestAHugeRegularTypeStaysSmall(t *testing.T) {
	column := derived(t, 1<<50, Piece{0, 1 << 40, 1024, 1, basic(t, "MPI_DOUBLE", 8, 8)})
	if _, complete := column.Runs(0, 1, 100); complete {
		t.Error("listed all of its runs")
	}
	if _, start, index := column.ElementAt(8<<39 + 3); start != 8<<39 || index != 1<<39 {
		t.Errorf("the element starts at %d and is number %d", start, index)
	}
	if !Match(column, basic(t, "MPI_DOUBLE", 8, 8), column.Size) {
		t.Error("it does not match its own elements")
	}
}

func TestSignatures(t *testing.T) {
	integer, float := basic(t, "MPI_INT", 4, 4), basic(t, "MPI_FLOAT", 4, 4)
	mixed := derived(t, 12, Piece{0, 1, 0, 2, integer}, Piece{8, 1, 0, 1, float})
	for name, c := range map[string]struct {
		sent, received *Type
		bytes          int64
		want           bool
	}{
		"int as float":          {integer, float, 8, false},
		"int as unsigned":       {integer, basic(t, "MPI_UINT32_T", 4, 4), 8, true},
		"anything as bytes":     {mixed, basic(t, "MPI_BYTE", 1, 1), 12, true},
		"the start of a struct": {integer, mixed, 8, true},
		"past its ints":         {integer, mixed, 12, false},
		"ints as pairs":         {integer, basic(t, "MPI_2INT", 8, 8), 12, true},
	} {
		if got := Match(c.sent, c.received, c.bytes); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestImpossibleTypesAreRefused(t *testing.T) {
	layout := basic(t, "MPI_INT", 4, 4)
	if _, err := New([]Piece{{0, 1 << 40, 4, 1 << 40, layout}}, 4); err == nil {
		t.Error("accepted a size that overflows")
	}
	for range schema.MaxTypeDepth {
		layout = derived(t, 4, Piece{0, 1, 0, 1, layout})
	}
	if _, err := New([]Piece{{0, 1, 0, 1, layout}}, 4); err == nil || !strings.Contains(err.Error(), "nested") {
		t.Errorf("past the limit on depth, got %v", err)
	}
}
