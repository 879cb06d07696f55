// Package emit prints a plan as one self-contained C file:
//
//  1. Each step becomes a statement, in which numbers are kept apart from the text.
//  2. The ranks' statements are merged at their collective calls. What differs between ranks goes under "if (rank ==
//     N)".
//  3. Statements that repeat with evenly changing numbers become loops.
//
// Free text from a trace reaches the file only through Comment. Names come from verbatim's own tables, and string
// literals are restricted to harmless characters.
package emit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
)

// OpSteps is the steps of one operation. Collective is empty, or identifies a collective call: it is the same for all
// members, and starts with the function's name and a space.
type OpSteps struct {
	Steps      []plan.Step
	Collective string
}

// Program is what a file is made from.
type Program struct {
	Heading     []string // lines of the opening comment
	Includes    []string
	Preamble    string // follows the includes
	Start, Stop []plan.Step
	// Begins has the steps that give each rank its memory.
	Begins [][]plan.Step
	Ranks  [][]OpSteps
	// Repetition, if set, repeats the program, for an intermittent fault.
	Repetition *Repetition
	// Runtime is "cuda" or "hip" if any memory is on a GPU.
	Runtime            string
	CPlusPlus, Streams bool
	// Progress, if set, is a function that is called before each poll. ProgressSupport defines it.
	Progress, ProgressSupport string
	// Failing is a function whose error, crash or hang is the fault.
	Failing string
	// If MostPieces is not 0, a check has at most so many statements. It skips the pieces that end before FirstByte.
	MostPieces int
	FirstByte  int64
}

var (
	runtimeName = regexp.MustCompile(`\bgpu([A-Z])`)
	unsafeText  = regexp.MustCompile(`[^A-Za-z0-9 _.,:;=+()\[\]<>'"/^@#%&|!$~{}-]`)
)

// Comment returns text that can neither end a comment nor continue its line: it has no asterisk,
// backslash, question mark or control character.
func Comment(text string) string {
	const longest = 400
	return unsafeText.ReplaceAllString(text[:min(len(text), longest)], "_")
}

// File returns the program's text.
func File(program Program) (string, error) {
	p := &printer{Program: program, counts: map[*plan.Class]int{}, names: map[*plan.Class]string{}}
	head, body := "int main(void)", p.steps(program.Start)
	if program.Repetition != nil {
		head, body = "int main(int argc, char **argv)", append(p.countRounds(), body...)
	}
	if program.Failing != "" {
		p.need(catchDeath)
		p.include("signal.h", "unistd.h")
		body = append(body, statement{text: `catch_death(), printf("rank %d ` + Started + `\n", rank), fflush(stdout);`})
	}
	body = append(append(body, statement{}), p.allRanks()...)
	body = append(append(body, statement{}), p.steps(program.Stop)...)

	var file strings.Builder
	for i, line := range program.Heading {
		lead := " * "
		if i == 0 {
			lead = "/* "
		}
		file.WriteString(strings.TrimRight(lead+Comment(line), " ") + "\n")
	}
	file.WriteString(" */\n")
	if !program.CPlusPlus {
		file.WriteString("#define _DEFAULT_SOURCE\n")
	}
	p.include("stdio.h", "stdlib.h", "string.h", "sys/mman.h")
	for _, header := range p.Includes {
		fmt.Fprintf(&file, "#include <%s>\n", header)
	}
	if program.Preamble != "" {
		file.WriteString(program.Preamble + "\n")
	}
	same, dropIndexes := sameExactly, p.declare(&file)
	if p.rounded {
		same = sameRounded
	}
	file.WriteString(strings.ReplaceAll(strings.Join(p.supports, "\n"), "SAME(want[first], got[first])", same))
	main := nested(statement{text: "\n\n" + head}, append(body,
		statement{text: `if (!faults) printf("RIGHT on rank %d\n", rank);`}, statement{text: "return faults > 0;"}))
	file.WriteString(strings.ReplaceAll(dropIndexes.Replace(main.String()), "\n    \n", "\n\n") + "\n")
	return file.String(), p.err
}

func (p *printer) include(headers ...string) {
	for _, header := range headers {
		if !slices.Contains(p.Includes, header) {
			p.Includes = append(slices.Clip(p.Includes), header)
		}
	}
}

func (p *printer) allRanks() []statement {
	if p.Repetition != nil && !p.Repetition.Forks {
		return p.rounds()
	}
	return p.ranks(p.Begins)
}

// ranks returns the merged statements of all ranks. Each rank first runs its steps in begins.
func (p *printer) ranks(begins [][]plan.Step) []statement {
	ranks := make([][]statement, len(p.Ranks))
	for rank, ops := range p.Ranks {
		ranks[rank] = p.steps(begins[rank])
		for _, op := range ops {
			first := len(ranks[rank])
			ranks[rank] = append(ranks[rank], p.steps(op.Steps)...)
			for i := first; op.Collective != "" && i < len(ranks[rank]); i++ {
				if function, _, _ := strings.Cut(op.Collective, " "); strings.Contains(ranks[rank][i].text, function+"(") {
					ranks[rank][i].collective = op.Collective
				}
			}
		}
	}
	return merge(ranks)
}

// declare prints the variables' declarations. A class with one variable is declared as a scalar, and the returned
// replacer removes its "[0]" from the code.
func (p *printer) declare(file *strings.Builder) *strings.Replacer {
	var replacements []string
	types, byType := []string{"int"}, map[string][]string{"int": {"faults", "rank"}}
	for _, class := range p.classes {
		cType, pointer := strings.CutSuffix(p.inRuntime(class.CType), " *")
		name := p.names[class]
		if p.counts[class] == 1 {
			replacements = append(replacements, name+"[0]", name)
		} else {
			name += fmt.Sprintf("[%d]", p.counts[class])
		}
		if pointer {
			name = "*" + name
		}
		if byType[cType] == nil {
			types = append(types, cType)
		}
		if name != "rank" {
			byType[cType] = append(byType[cType], name)
		}
	}
	file.WriteString("\n")
	for _, cType := range types {
		fmt.Fprintf(file, "static %s %s;\n", cType, strings.Join(byType[cType], ", "))
	}
	file.WriteString("\n")
	return strings.NewReplacer(replacements...)
}
