package op

// Ending is where a rank's trace ends.
type Ending struct {
	Process  *Process
	Finished bool
	// Call is the one that it was in, or else its last. Its Operation is nil if it made none.
	Call   Call
	Inside bool
	Code   int64 // that it aborted with
	// IsOrderly is set if that call is one of the ways in which its API lets a job succeed.
	IsOrderly bool
	// Pending describes the latest operations that had not completed.
	Pending []Line
	// Missed is the call that it should have made before it exited, if it did exit.
	Missed string

	// WaitingFor has the ranks that the call cannot return without, as far as its own arguments tell. Needs has what
	// else it waits for, and Progress what the rank has done of such things, by scope.
	WaitingFor []int64
	Needs      []Need
	Progress   map[Scope]int64
}

// MaxAwaited is how many ranks are listed of a group that one waits for.
const MaxAwaited = 64

// Need says that each of some ranks must have made so many calls in a scope.
type Need struct {
	Groups [2]*Group // the second may be nil
	Scope  Scope
	Count  int64
	// Exhaustive is set if a rank that has finalized has made them all.
	Exhaustive bool
}

// Failure is a call that returned an error.
type Failure struct {
	Call Call
	Code int64
	// WentOn is set unless the program then stopped.
	WentOn bool
	// Pending describes the operations that it ended, and the latest that had not completed.
	Pending []Line
}
