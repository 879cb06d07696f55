// Package bug reports verbatim's own faults.
package bug

import (
	"fmt"
	"runtime/debug"
)

// Error is a panic that was recovered.
type Error struct {
	Cause string
	Stack []byte
}

func (e *Error) Error() string { return "this is a bug in verbatim, so please report it: " + e.Cause }

// FromPanic takes what recover returned. Call it in the deferred function, where the stack still shows the panic.
func FromPanic(cause any) error { return &Error{fmt.Sprint(cause), debug.Stack()} }
