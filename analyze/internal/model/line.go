package model

import "fmt"

// Line is one step of a finding's story.
type Line struct {
	Call Call
	Text string
}

// Line returns a line of a finding about the call.
func (c Call) Line(format string, arguments ...any) Line {
	return Line{Call: c, Text: fmt.Sprintf(format, arguments...)}
}
