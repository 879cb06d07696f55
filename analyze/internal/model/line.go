package model

import "fmt"

// Line returns a line of a finding about the call.
func (c Call) Line(format string, arguments ...any) Line {
	return Line{Rank: c.Process.Rank, Site: c.Place(), Text: fmt.Sprintf(format, arguments...)}
}
