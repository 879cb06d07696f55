package main

import "github.com/verbatim-hpc/verbatim/internal/op"

// meanings explains the reasons that their text and their remedy do not.
var meanings = map[op.Verdict]string{
	op.UnknownType:   "It is a generic UCP datatype, a file representation that is not modelled, or a type whose creation was not recorded.",
	op.UnknownGroup:  "Its creation was not recorded.",
	op.Unreadable:    "A page was protected or unmapped, a copy from the GPU did not run in two seconds, or a file could not be read.",
	op.Failed:        "The library returned an error, so it promised nothing.",
	op.PeerMissing:   "The other rank is missing, or belongs to another job.",
	op.Ambiguous:     "Several messages could be this one's partner.",
	op.UserOperator:  "The operator changes its first operand, the job has over 256 operators, or over 32 reductions by one were pending.",
	op.NoArithmetic:  "verbatim cannot compute the result, or the standard does not define it.",
	op.Unmodelled:    "[coverage.md](coverage.md) lists such calls.",
	op.NoSnapshot:    "No snapshot of the target's window covered these bytes.",
	op.Overwritten:   "A later write replaced the bytes before any snapshot or read.",
	op.TargetStores:  "The bytes differ, but the target may legally have stored to them.",
	op.SearchBound:   "The search for a legal order of atomics gave up.",
	op.Unfollowed:    "A SHMEM call was captured in a GPU graph, over 32 streams had calls to run, or the ring for a graph's evidence was full.",
	op.LibrarysOwn:   "MPI or SHMEM accessed its own memory, or carried an access that is checked in the call above.",
	op.NotSymmetric:  "The SHMEM allocation was not seen, as with rocSHMEM's registered buffers.",
	op.TooManyPieces: "Following the layout would take too much time or memory.",
	op.LogFull:       "Raise `VERBATIM_ATOMICS_LOG`.",
	op.PlainStores:   "A kernel's atomics have no legal order, but a plain store would explain that.",
	op.UnknownOffset: "The file pointer was lost, as after a read that met the end of the file.",
	op.Concurrent:    "They race, for the bytes or for the shared pointer.",
}
