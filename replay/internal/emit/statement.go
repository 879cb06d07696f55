package emit

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// placeholderMark stands for a number in a statement's text.
const placeholderMark = "\x00"

// style is how a number is printed.
type style byte

const (
	plain  style = 'd'
	hex    style = 'x'
	offset style = '+' // added to what precedes it, and left out if it is zero
)

// placeholder is a number in a statement: a constant, plus terms in loop counters or the rank, such as " + 8 * i".
type placeholder struct {
	value int64
	terms string
	style style
}

// statement is one or more lines of C. Statements with the same shape differ only in their numbers.
type statement struct {
	text         string
	placeholders []placeholder
	depth        int    // how deeply loops are nested in it
	collective   string // equal for the statements of one collective call, or ""
}

func (s *statement) write(parts ...string) {
	for _, part := range parts {
		s.text += part
	}
}

func (s *statement) number(value int64, style style) {
	s.text, s.placeholders = s.text+placeholderMark, append(s.placeholders, placeholder{value: value, style: style})
}

func (s *statement) append(other statement) {
	s.text += other.text
	s.placeholders = append(s.placeholders, other.placeholders...)
	s.depth = max(s.depth, other.depth)
}

func sameShape(a, b *statement) bool {
	return a.text == b.text && slices.EqualFunc(a.placeholders, b.placeholders, func(x, y placeholder) bool { return x.terms == y.terms && x.style == y.style })
}

// advancesEvenly reports whether each number changes from b to c by as much as it does from a to b.
func advancesEvenly(a, b, c *statement) bool {
	if !sameShape(a, c) {
		return false
	}
	for i := range a.placeholders {
		if c.placeholders[i].value-b.placeholders[i].value != b.placeholders[i].value-a.placeholders[i].value {
			return false
		}
	}
	return true
}

// generalise returns a statement, linear in the variable, that equals first when the variable is 0 and second when it
// is 1.
func generalise(first, second statement, variable string) statement {
	first.placeholders = slices.Clone(first.placeholders)
	for i := range first.placeholders {
		h := &first.placeholders[i]
		step, sign := second.placeholders[i].value-h.value, " + "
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

func (h placeholder) String() string {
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
	for i, part := range strings.Split(s.text, placeholderMark) {
		if i > 0 {
			text.WriteString(s.placeholders[i-1].String())
		}
		text.WriteString(part)
	}
	return text.String()
}

// nested returns a block under its head, such as an if or a for. A single line gets no braces.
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

// loop returns a loop of count iterations, given the statements of the first two.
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

// rollIntoLoops replaces repeated statements with loops. It takes the shortest bodies first, so that loops can nest.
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

// repeats returns how many times in a row the first period statements occur, with their numbers changing evenly.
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
