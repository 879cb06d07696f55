// Package analyze checks a trace against the specifications, and reports what it finds. docs/rules.md has the rules
// and their limits. This is the method behind them.
//
// # Messages
//
// Types match if their values agree in size and in being floating-point; bytes match anything. The status of
// MPI_Isendrecv does not pair messages, because MPICH leaves junk in it, so with a wildcard its matching is ambiguous.
// An info key that releases the library from a promise counts from the call that gives it, and is never withdrawn.
// Without its bytes, a collective of more than 16 segments keeps one sum of digests, so a finding on a scatter or an
// all-to-all cannot say which rank got the wrong data.
//
// A library gives one handle to all requests that are complete at once. In a process with several calling threads, such
// a request counts as complete when it is posted, since a wait on that handle does not tell whose it is.
//
// A UCP receive is not told who sent its message, so it gets the oldest one that has its tag and its data, or else one
// that is left over. A stream is compared byte by byte, or without bytes only where a receive is exactly one send.
//
// # Reductions
//
// A floating-point sum of two operands, or one that no order rounds, must be exact. An invalid long double is a NaN.
// Where very many orders of a user-defined operator give the same values, the reduction counts as sampled.
//
// # Two orders
//
// The library is accused only from the order that the standard guarantees. A race is reported only if the program could
// not plausibly have made an order: exclusive locks, values read by gets and atomics, polled memory, and successive
// calls of one process's threads all count. A collective other than a barrier orders only where data flows. Accesses of
// one thread that race must still take effect in the order of their calls. Clocks of different hosts are never
// compared: a write from another host is dated by how long after the last barrier of the whole job it began.
//
// Atomics on an element need a legal order where concurrent ones use one basic type and one operator or MPI_NO_OP. A mix
// of operators passes if it has one, and is otherwise unchecked. The search is linear unless values repeat.
//
// A SHMEM wait that one write explains comes after that write, the data of its signal, and all that was fenced before
// it. A value that nothing explains makes any order plausible, and proves none. Only Open MPI's, rocSHMEM's and NVSHMEM's
// constants for comparisons and signals are known. On one host, a lock's holders are ordered by the clock.
//
// # Targets that may have stored
//
// A target could have overwritten a write only if it could have known of it. An MPI target could if it held a lock on
// itself and ran its own code. A UCP target could whenever it ran code other than a loop that waits for a request. A SHMEM
// target could after a wait, test or fetch that nothing explains, and otherwise may only have cleared a flag of up to 8
// bytes, or the data that such a flag follows. What no such target would leave is still an error: a flipped bit, data that
// is misplaced or late, or a put that left 32 bytes or more of older data.
//
// # Files
//
// Writes from before a change that the job's calls do not explain are in doubt: they pass if they are read back, and a
// mismatch leaves them unchecked. If a file was never closed, only a write that had been synced can be an error. A renamed
// file is found by its size and modification time. The checker holds about 50,000 writes in full. Beyond that it merges the
// small writes of a call site, then sums larger ranges, and at last compares the oldest writes with the file and forgets them.
//
// # Memory
//
// An access to a window is held until its target has learned that it is complete and has synchronised 15 more times, or
// once more if many accesses have followed. An operation that has not completed is held until it has, and so are the later
// messages of its channel. Clocks cost nothing without windows or files, and list only the ranks that were heard from since
// the last barrier of the whole job. When a target's log overflows, gets and one origin's writes are still checked in full,
// and additions of several origins by their total.
package analyze
