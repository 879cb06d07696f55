package emit

import (
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
)

func TestClassesWithOneNameAreDeclaredApart(t *testing.T) {
	inMPI := &plan.Variable{Class: &plan.Class{Name: "request", CType: "MPI_Request"}}
	inUCP := &plan.Variable{Class: &plan.Class{Name: "request", CType: "void *"}, Index: 1}
	call := &plan.Call{Function: "use", Args: []plan.Arg{plan.Value(inMPI), plan.Value(inUCP)}}
	text, err := File(Program{Begins: [][]plan.Step{{call}}, Ranks: [][]OpSteps{nil}})
	for _, want := range []string{"static MPI_Request request;", "static void *request2[2];", "use(request, request2[1]);"} {
		if err != nil || !strings.Contains(text, want) {
			t.Errorf("want %q, got error %v and\n%s", want, err, text)
		}
	}
}
