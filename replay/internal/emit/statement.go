package emit

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// In a statement's text, a hole stands for a number, and each line of a block begins with a line break.
const holeMark = "\x00"

// style is how a number is printed.
type style byte

const (
	plain  style = 'd'
	hex    style = 'x'
	offset style = '+' // added to what precedes it, and left out if it is zero
)

// hole is a number, plus multiples of loop counters or of the rank.
type hole struct {
	value int64
	terms string
	style style
}

// statement is one or more lines of C. Statements with the same shape differ only in their numbers.
type statement struct {
	text       string
	holes      []hole
	depth      int    // of the loops in it
	collective string // equal for the statements of one collective call, or ""
}

func (s *statement) write(parts ...string) {
	for _, part := range parts {
		s.text += part
	}
}

func (s *statement) number(value int64, style style) {
	s.text, s.holes = s.text+holeMark, append(s.holes, hole{value: value, style: style})
}

func (s *statement) append(other statement) {
	s.text += other.text
	s.holes = append(s.holes, other.holes...)
	s.depth = max(s.depth, other.depth)
}

func sameShape(a, b *statement) bool {
	return a.text == b.text && slices.EqualFunc(a.holes, b.holes, func(x, y hole) bool { return x.terms == y.terms && x.style == y.style })
}

// advancesEvenly reports whether the numbers of c follow from those of b as those of b do from a.
func advancesEvenly(a, b, c *statement) bool {
	if !sameShape(a, c) {
		return false
	}
	for i := range a.holes {
		if c.holes[i].value-b.holes[i].value != b.holes[i].value-a.holes[i].value {
			return false
		}
	}
	return true
}

// generalise returns the statement that is first when the variable is 0, and second when it is 1.
func generalise(first, second statement, variable string) statement {
	first.holes = slices.Clone(first.holes)
	for i := range first.holes {
		h := &first.holes[i]
		step, sign := second.holes[i].value-h.value, " + "
		if step < 0 {
			step, sign = -step, " - "
		}
		if step == 1 {
			h.terms += sign + variable
		} else if step != 0 {
			h.terms += sign + h.style.format(step) + " * " + variable
		}
	}
	return first
}

func (s style) format(value int64) string {
	if value == math.MinInt64 {
		return "(-9223372036854775807 - 1)" // C has no negative constants, and no long is 2⁶³
	}
	if s == hex {
		return fmt.Sprintf("%#xLL", value)
	}
	return fmt.Sprint(value)
}

func (h hole) String() string {
	switch {
	case h.style == offset && h.value == 0:
		return h.terms
	case h.style == offset && h.value < 0:
		return fmt.Sprint(" - ", -h.value, h.terms)
	case h.style == offset:
		return fmt.Sprint(" + ", h.value, h.terms)
	case h.value == 0 && strings.HasPrefix(h.terms, " + "):
		return h.terms[len(" + "):]
	}
	return h.style.format(h.value) + h.terms
}

func (s statement) String() string {
	var text strings.Builder
	for i, part := range strings.Split(s.text, holeMark) {
		if i > 0 {
			text.WriteString(s.holes[i-1].String())
		}
		text.WriteString(part)
	}
	return text.String()
}

// nested returns a block under its head. One line needs no braces.
func nested(head statement, body []statement) statement {
	if len(body) == 1 && !strings.Contains(body[0].text, "\n") {
		head.write(" ")
		head.append(body[0])
		return head
	}
	head.write(" {")
	for _, inner := range body {
		inner.text = strings.ReplaceAll("\n"+inner.text, "\n", "\n    ")
		head.append(inner)
	}
	head.write("\n}")
	return head
}

var counters = []string{"i", "j", "k", "l"}

func loop(count int64, first, second []statement) statement {
	var depth int
	for _, inner := range first {
		depth = max(depth, inner.depth)
	}
	counter, body := counters[depth], make([]statement, len(first))
	for i := range first {
		body[i] = generalise(first[i], second[i], counter)
	}
	head := statement{text: "for (long " + counter + " = 0; " + counter + " < ", depth: depth + 1}
	head.number(count, plain)
	head.write("; ", counter, "++)")
	return nested(head, body)
}

// rollIntoLoops replaces repeats with loops, the shortest first so that loops nest.
func rollIntoLoops(statements []statement) []statement {
	const longestBody = 48
	for period := 1; period <= longestBody; period++ {
		var result []statement
		for at := 0; at < len(statements); {
			count := repeats(statements[at:], period)
			if count < 3 && (count < 2 || period < 4) {
				result, at = append(result, statements[at]), at+1
				continue
			}
			result = append(result, loop(int64(count), statements[at:at+period], statements[at+period:at+2*period]))
			at += count * period
		}
		statements = result
	}
	return statements
}

// repeats returns how often the first statements come round, with their numbers in even steps.
func repeats(statements []statement, period int) int {
	isRepeat := func(i int) bool {
		if statements[i].depth == len(counters) || !sameShape(&statements[i-period], &statements[i]) {
			return false
		}
		return i < 2*period || advancesEvenly(&statements[i-2*period], &statements[i-period], &statements[i])
	}
	i := period
	for i < len(statements) && isRepeat(i) {
		i++
	}
	return i / period
}
