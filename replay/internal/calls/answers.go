package calls

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// mostStatuses is how many statuses a C file has room for. A call that completes more requests ignores its statuses.
const mostStatuses = 256

const (
	statusRoom = `static MPI_Status statuses[256];`

	requireAnswer = `static void require_answer(const char *call, const char *what, long long got, long long want) {
    if (got != want && faults++ < 5)
        printf("WRONG on rank %d: the %s of %s\n  want %lld\n  got  %lld\n", rank, what, call, want, got), fflush(stdout);
}
static inline int bytes_in(MPI_Status *status) { int bytes; MPI_Get_count(status, MPI_BYTE, &bytes); return bytes; }`
)

// answerVariables receive the results of a query. A query of a datatype's bounds has two. Each is wide enough for any
// integer type of MPI.
var (
	answerClass     = &plan.Class{Name: "answer", CType: "long long"}
	answerVariables = [2]*plan.Variable{{Class: answerClass, Slot: 5}, {Class: answerClass, Index: 1, Slot: 6}}
)

func answer(which int) plan.Arg {
	place := plan.Reference(answerVariables[which])
	place.CType = "void *"
	return place
}

// statuses returns the argument for count statuses from index first on, or the constant ignore if they are not kept.
func (r *rank) statuses(first, count int, ignore string) plan.Arg {
	const largestStatus = 64
	if !r.Statuses || first+count > mostStatuses {
		return plan.Constant(ignore)
	}
	r.usesStatuses = true
	return plan.Arg{Kind: plan.ArgRecord, Number: int64(count) * largestStatus, Name: fmt.Sprintf("&statuses[%d]", first)}
}

func (r *rank) query(op *script.Op) {
	r.callMPI(op, map[schema.Role]plan.Arg{schema.RoleOther: answer(1), schema.RoleRepresentation: representation(schema.External32)})
}

// RequireAnswer returns the step with which a C file checks an answer, or nil if the answer is not kept. For a question
// about a message or a file access, status is the index of the status that holds it.
func (p *Planner) RequireAnswer(of *script.Op, question schema.Question, status int, want int64) []plan.Step {
	got, wanted := plan.Value(answerVariables[0]), plan.Number(want)
	switch question {
	case schema.QuestionSource:
		got, wanted = plan.Expression(fmt.Sprintf("statuses[%d].MPI_SOURCE", status)), peerArgument(want)
	case schema.QuestionTag:
		got = plan.Expression(fmt.Sprintf("statuses[%d].MPI_TAG", status))
		if want == schema.Any {
			wanted = plan.Constant("MPI_ANY_TAG")
		}
	case schema.QuestionBytes:
		got = plan.Expression(fmt.Sprintf("bytes_in(&statuses[%d])", status))
	case schema.QuestionExtent, schema.QuestionTrueExtent:
		got = plan.Value(answerVariables[1])
	}
	isInStatus := question <= schema.QuestionBytes
	isKnown := question >= 0 && int(question) < len(schema.QuestionNames)
	statusCanTell := p.usesStatuses && status < mostStatuses && want <= 1<<30
	if !isKnown || isInStatus && !statusCanTell {
		return nil
	}
	return []plan.Step{&plan.Call{Function: "require_answer", Helper: true, Support: requireAnswer,
		Args: []plan.Arg{plan.Text(of.Name()), plan.Text(schema.QuestionNames[question]), got, wanted}}}
}
