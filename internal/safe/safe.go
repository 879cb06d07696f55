// Package safe keeps text from a trace from acting on a terminal.
package safe

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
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

// JSON returns encoded JSON with the controls that its standard allows in strings escaped too.
func JSON(encoded string) string {
	var text strings.Builder
	for _, character := range encoded {
		if character == '\n' || unicode.IsPrint(character) {
			text.WriteRune(character)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, character) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}
