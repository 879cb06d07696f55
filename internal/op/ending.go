package op

// Ending describes the state of a rank at the end of its trace. It is the evidence for a crash, an abort or a deadlock.
type Ending struct {
	Process  *Process
	Finished bool // the rank ended normally
	// Call is the call that the rank was in, if Inside is set, or else its last call. Its Operation is nil if it made
	// none.
	Call   Call
	Inside bool
	Code   int64 // the error code of an abort
	// IsOrderly is set if Call is an abort that its API treats as a successful end, as SHMEM does a global exit with
	// status 0.
	IsOrderly bool
	// Pending describes the latest operations that had not completed.
	Pending []Line
	// Missed names the call that the rank had to make before exiting and did not, or is empty.
	Missed string

	// WaitingFor has the ranks that Call waits for directly, as far as its arguments tell. Needs has the collective
	// calls and notifications that it waits for. Progress counts those that this rank has made itself, by scope, and is
	// compared with the other ranks' Needs.
	WaitingFor []int64
	Needs      []Need
	Progress   map[Scope]int64
}

// MaxAwaited limits how many ranks an Ending lists for a call that may be waiting for any of a group.
const MaxAwaited = 64

// Need says that a call cannot return until every member of Groups has made Count calls in Scope.
type Need struct {
	Groups [2]*Group // the second may be nil
	Scope  Scope
	Count  int64
	// Exhaustive is set if a rank that has finalized counts as having made the calls.
	Exhaustive bool
}

// Failure is a call that returned an error.
type Failure struct {
	Call Call
	Code int64
	// WentOn is set unless the program is known to have ended abnormally.
	WentOn bool
	// Pending describes the operations that the failed call ended, and the latest that had not completed.
	Pending []Line
}
