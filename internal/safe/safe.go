// Package safe keeps text from a trace from acting on a terminal.
package safe

import (
	"strconv"
	"strings"
	"unicode"
)

// Line returns the text with every control character, line breaks included, spelled out.
func Line(text string) string {
	var line strings.Builder
	for _, character := range text {
		if unicode.IsPrint(character) {
			line.WriteRune(character)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(character), "'"))
		}
	}
	return line.String()
}
