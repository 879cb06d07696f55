// Package capture runs jobs under the recorder and converts their journals to traces.
//
// The recorder itself is the C under recorder/, which is preloaded into each rank. This package
// shares the journal's layout and the digest with it, and always runs in a process of its own.
// docs/recording.md says what a user sees. These are the reasons behind it.
//
// # Reading the program's memory
//
// Pages may be protected, unmapped or truncated at any time, so only contiguous bytes that the library is about to read,
// or has just read or written, are read unprotected. The rest is read under a handler of faults. Watching munmap instead would miss
// free, a truncated file and another thread. The kernel makes a copy instead, by process_vm_writev or through a pipe, wherever the
// handler cannot be relied on: in a thread that blocks the signal, shortly after a fault, once the program has had the signal,
// if the C library was loaded first, and on processors other than x86-64 and arm64. The arm64 code has run only under an emulator.
//
// Pages that nobody has touched are not read, unless the machine has swapped. A thread excuses a change only if its CPU clock has
// moved, so one that sleeps excuses nothing. Managed GPU memory is copied, since a load or a kernel would move its pages.
//
// # Leaving the job alone
//
// A UCP callback is wrapped, never added. Each of the program's gets a function of its own that is sure to call it, even if
// recording has stopped. A request without one ends when the program tests it, or at a flush.
//
// A nested call takes no window snapshot. That would come between the upper call's entry and exit, whose being adjacent is what
// shows that a change happened inside the library.
//
// The end of a journal is mapped from /dev/shm, since a mapping of a disk that fails would kill the job.
//
// The recorder never opens a file of MPI-IO, and never asks the library about it. Before Linux 6.13, modification times advance in
// ticks of a few milliseconds, so after a close it waits for the next tick, within an allowance. Where it cannot, as with
// Lustre's whole seconds, a mismatch across that close is a warning.
package capture
