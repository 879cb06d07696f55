package emit

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/schema"
)

// printer turns steps into statements, and collects the variables and support code that they need.
type printer struct {
	Program
	counts   map[*plan.Class]int
	classes  []*plan.Class
	names    map[*plan.Class]string
	supports []string
	rounded  bool
	err      error
}

func (p *printer) need(supports ...string) {
	for _, support := range supports {
		if support != "" && !slices.Contains(p.supports, support) {
			p.supports = append(p.supports, support)
		}
	}
}

// identifier guards the names that are printed, although all of them should come from verbatim's own tables.
var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*(\(\d+\))?$`)

func (p *printer) name(name string) string {
	if !identifier.MatchString(name) {
		p.err = fmt.Errorf("%q is not a name in C", name)
		return "0"
	}
	return name
}

var plainText = regexp.MustCompile(`^[\w.,;:^-]*$`)

func (p *printer) literal(text string) string {
	if !plainText.MatchString(text) {
		p.err = fmt.Errorf("%q cannot stand in the file", text)
		return `""`
	}
	return `"` + text + `"`
}

// addClass names a class's array. Two APIs may use one name, such as "request", and the later gets a number after it.
func (p *printer) addClass(class *plan.Class) {
	namesakes := 0
	for _, other := range p.classes {
		if other.Name == class.Name {
			namesakes++
		}
	}
	p.classes, p.names[class] = append(p.classes, class), class.Name
	if namesakes > 0 {
		p.names[class] += fmt.Sprint(namesakes + 1)
	}
}

// variable prints a variable as an array element. See declare for a class that has only one variable.
func (p *printer) variable(s *statement, variable *plan.Variable) {
	if p.counts[variable.Class] == 0 {
		p.addClass(variable.Class)
	}
	p.counts[variable.Class] = max(p.counts[variable.Class], variable.Index+1)
	s.write(p.names[variable.Class], "[")
	s.number(int64(variable.Index), plain)
	s.write("]")
}

func (p *printer) pointer(s *statement, base *plan.Variable, distance int64) {
	p.variable(s, base)
	s.number(distance, offset)
}

func (p *printer) steps(steps []plan.Step) (statements []statement) {
	for _, step := range steps {
		switch step := step.(type) {
		case *plan.Call:
			if !step.Helper || step.Support != "" {
				statements = append(statements, p.call(step))
			}
		case *plan.Allocate:
			statements = append(statements, p.allocate(step))
		case *plan.Release:
			statements = append(statements, p.release(step))
		case *plan.Store:
			if !step.ByValue {
				statements = append(statements, p.store(step)...)
			}
		case *plan.Expect:
			statements = append(statements, p.expect(step)...)
		}
	}
	return statements
}

var gpuAllocators = map[schema.Memory]string{schema.MemoryPinned: "MallocHost", schema.MemoryManaged: "MallocManaged", schema.MemoryDevice: "Malloc"}

func (p *printer) allocate(step *plan.Allocate) (s statement) {
	p.variable(&s, step.Variable)
	if step.Memory == schema.MemoryHost {
		p.need(allocateHost)
		s.write(" = allocate(")
	} else {
		p.need(p.inRuntime(allocateGPU(gpuAllocators[step.Memory])))
		s.write(" = gpu_", gpuAllocators[step.Memory], "(")
	}
	s.number(step.Size, plain)
	s.write(", ")
	s.number(step.PageOffset, plain)
	s.write(");")
	return s
}

func (p *printer) release(step *plan.Release) (s statement) {
	switch step.Memory {
	case schema.MemoryHost:
		s.write("munmap(")
		p.pointer(&s, step.Variable, -step.PageOffset-page)
		s.write(", ", fmt.Sprint(step.PageOffset+step.Size+2*page))
	case schema.MemoryPinned:
		s.write(p.inRuntime("gpuFreeHost("))
		p.pointer(&s, step.Variable, -step.PageOffset)
	default:
		s.write(p.inRuntime("gpuFree("))
		p.pointer(&s, step.Variable, -step.PageOffset)
	}
	s.write(");")
	return s
}

func (p *printer) call(call *plan.Call) statement {
	p.need(p.inRuntime(call.Support))
	var s, before statement
	if call.Result != nil {
		if call.Result.CType != "" {
			s.write("*(", call.Result.CType, " *)(")
			p.pointer(&s, call.Result.Variable, call.Result.Number)
			s.write(") = ")
		} else {
			p.variable(&s, call.Result.Variable)
			s.write(" = ")
			if call.Result.Variable.Class.CType == "char *" {
				s.write("(char *)")
			}
		}
	}
	s.write(p.name(call.Function), "(")
	for i, arg := range call.Args {
		if i > 0 {
			s.write(", ")
		}
		p.argument(&s, &before, arg, call)
	}
	s.write(")")
	if call.Function == p.Failing {
		p.need(requireSuccess)
		s = wrapped("require_success(", s, ")")
	}
	s.write(";")
	if call.Until != nil {
		if p.Progress != "" {
			p.need(p.ProgressSupport)
			s = wrapped(p.Progress+"(), ", s, "")
		}
		s = wrapped("do ", s, " while (!")
		p.variable(&s, call.Until)
		s.write(");")
	}
	if before.text != "" {
		before.append(s)
		s = wrapped("{ ", before, " }")
	}
	return s
}

func wrapped(head string, s statement, tail string) statement {
	s.text = head + s.text + tail
	return s
}

// argument prints an argument into s. Any declaration that must precede the call goes into before.
func (p *printer) argument(s, before *statement, arg plan.Arg, call *plan.Call) {
	switch arg.Kind {
	case plan.ArgNumber:
		if arg.Name != "" {
			s.write(p.name(arg.Name))
		} else {
			s.number(arg.Number, plain)
		}
	case plan.ArgFloat:
		s.write(floatLiteral(arg))
	case plan.ArgBytes:
		s.write(p.literal(string(arg.Bytes)))
	case plan.ArgConstant:
		s.write(p.name(arg.Name))
	case plan.ArgValue:
		if arg.CType != "" {
			s.write("(", arg.CType, ")(")
			defer s.write(")")
		}
		p.pointer(s, arg.Variable, arg.Number)
	case plan.ArgReference:
		if arg.CType != "" {
			s.write("(", arg.CType, ")")
		}
		s.write("&")
		p.variable(s, arg.Variable)
	case plan.ArgUnion:
		p.items(s, before, arg.Items, " | ", call)
	case plan.ArgRecord:
		if arg.Name != "" {
			s.write(arg.Name)
			return
		}
		s.write("&(", arg.CType, "){")
		p.items(s, before, arg.Items, ", ", call)
		s.write("}")
	case plan.ArgList:
		p.list(s, before, arg, call)
	}
}

func floatLiteral(arg plan.Arg) string {
	value := math.Float64frombits(uint64(arg.Number))
	if arg.Width == plan.WidthInt {
		value = float64(math.Float32frombits(uint32(arg.Number)))
	}
	switch {
	case math.IsNaN(value):
		return "(0.0 / 0.0)"
	case math.IsInf(value, 0):
		return fmt.Sprintf("(%.0f.0 / 0.0)", math.Copysign(1, value))
	}
	return strconv.FormatFloat(value, 'g', -1, 64)
}

// items prints the items of a union, a record or a list. C allows none of them to be empty.
func (p *printer) items(s, before *statement, items []plan.Arg, separator string, call *plan.Call) {
	if len(items) == 0 {
		s.write("0")
	}
	for i, item := range items {
		if i > 0 {
			s.write(separator)
		}
		if item.Field != nil {
			s.write(".", item.Field.Name, " = ")
		}
		p.argument(s, before, item, call)
	}
}

// list prints an array argument as a compound literal where possible. C++ has none, so it gets a local array. The
// arrays of a nonblocking call must outlive the call, so they are copied to the heap.
func (p *printer) list(s, before *statement, arg plan.Arg, call *plan.Call) {
	var items statement
	p.items(&items, before, arg.Items, ", ", call)
	if !p.CPlusPlus && call.ListOwner == nil {
		s.append(wrapped("("+arg.CType+"[]){", items, "}"))
		return
	}
	name := fmt.Sprint("list", len(before.text))
	before.append(wrapped(arg.CType+" "+name+"[] = {", items, "}; "))
	if call.ListOwner != nil {
		name = fmt.Sprintf("(%s *)memcpy(malloc(sizeof %s), %[2]s, sizeof %[2]s)", arg.CType, name)
	}
	s.write(name)
}
